//! The X display: whose window is where, which has the focus, and what the screen shows.

use sendonce_core::{Error, Result, text};
use x11rb::connection::{Connection, RequestConnection};
use x11rb::errors::{ConnectionError, ReplyError, ReplyOrIdError};
use x11rb::protocol::res::{ClientIdMask, ClientIdSpec, ConnectionExt as _};
use x11rb::protocol::xproto::{
    Atom, AtomEnum, ClientMessageEvent, ConfigureWindowAux, ConnectionExt as _, EventMask, ImageFormat, InputFocus,
    MapState, StackMode, Window, WindowClass,
};
use x11rb::rust_connection::RustConnection;
use x11rb::{CURRENT_TIME, NONE};

use crate::backend::{App, Area, Focus, Point};

const POINTER_ROOT: Window = 1;

pub struct Display {
    pub x: RustConnection,
    pub root: Window,
    size: (u16, u16),
}

/// Lets `?` take both X11's errors and ours.
pub struct Fault(Error);

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        fault.0
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

macro_rules! faults {
    ($($type:ty),*) => {$(
        impl From<$type> for Fault {
            fn from(why: $type) -> Self {
                Self(Error::new("display_failed", format!("the display failed: {why}"), "Run `sendonce doctor`.").retryable())
            }
        }
    )*};
}
faults!(ConnectionError, ReplyError, ReplyOrIdError);

pub fn attempt<T>(work: impl FnOnce() -> Result<T, Fault>) -> Result<T> {
    Ok(work()?)
}

impl Display {
    pub fn connect() -> Result<Self> {
        let wayland = || {
            let hint = "Log in to an X11 session, or run the app under Xvfb. `ax_press` and `ax_set_value` work here, given `app`.";
            Error::new("no_input", "Wayland lets no program drive the mouse and keyboard, or see the screen", hint)
        };
        let (x, screen) = x11rb::connect(None).map_err(|why| match std::env::var_os("WAYLAND_DISPLAY") {
            Some(_) => wayland(),
            None => Error::new(
                "no_display",
                format!("there is no X display: {why}"),
                "Set DISPLAY, or run under `xvfb-run`.",
            ),
        })?;
        let has = |name| x.extension_information(name).is_ok_and(|found| found.is_some());
        // XWayland knows only its own windows, so it cannot say where a key would go.
        if has("XWAYLAND") {
            return Err(wayland());
        }
        if let Some(name) = ["XTEST", "XInputExtension", "X-Resource"].into_iter().find(|name| !has(name)) {
            return Err(Error::new("no_input", format!("the X server lacks {name}"), "Start it with that extension."));
        }
        let screen = &x.setup().roots[screen];
        Ok(Self { root: screen.root, size: (screen.width_in_pixels, screen.height_in_pixels), x })
    }

    pub fn atom(&self, name: &str) -> Result<Atom, Fault> {
        Ok(self.x.intern_atom(false, name.as_bytes())?.reply()?.atom)
    }

    /// Empty where the window has no such property, or has gone.
    pub fn numbers(&self, window: Window, property: &str) -> Result<Vec<u32>, Fault> {
        let reply = self.x.get_property(false, window, self.atom(property)?, AtomEnum::ANY, 0, 4096)?.reply();
        Ok(reply.iter().filter_map(|reply| reply.value32()).flatten().collect())
    }

    /// As the server knows it, not as the window claims.
    fn process(&self, window: Window) -> Result<Option<u32>, Fault> {
        let wanted = [ClientIdSpec { client: window, mask: ClientIdMask::LOCAL_CLIENT_PID }];
        let reply =
            (window != self.root && window != NONE).then(|| self.x.res_query_client_ids(&wanted)).transpose()?;
        Ok(reply.and_then(|reply| reply.reply().ok()?.ids.first()?.value.first().copied()))
    }

    /// The innermost window at the point, or under the pointer.
    pub fn window_at(&self, point: Option<Point>) -> Result<Window, Fault> {
        let pointer = || Ok::<_, Fault>(self.x.query_pointer(self.root)?.reply().map(|it| (it.root_x, it.root_y))?);
        let ((x, y), mut window) = (point.map_or_else(pointer, Ok)?, self.root);
        let is_on_the_screen =
            [(x, self.size.0), (y, self.size.1)].iter().all(|&(at, size)| u16::try_from(at).is_ok_and(|at| at < size));
        loop {
            match self.x.translate_coordinates(self.root, window, x, y)?.reply()?.child {
                child if child != NONE && is_on_the_screen => window = child,
                _ => return Ok(window),
            }
        }
    }

    /// The window that would get a key, and whether that is only because the pointer is over it.
    pub fn key_window(&self) -> Result<(Window, bool), Fault> {
        match self.x.get_input_focus()?.reply()?.focus {
            window if window == POINTER_ROOT || window == self.root => Ok((self.window_at(None)?, true)),
            window => Ok((window, false)),
        }
    }

    pub fn focus(&self) -> Result<Focus> {
        attempt(|| {
            let (window, follows_pointer) = self.key_window()?;
            Ok(Focus { pid: self.process(window)?, follows_pointer })
        })
    }

    pub fn owner_at(&self, point: Option<Point>) -> Result<Option<u32>> {
        attempt(|| self.process(self.window_at(point)?))
    }

    /// Brings up the app's topmost window, through the window manager if there is one.
    pub fn activate(&self, app: &App) -> Result<()> {
        attempt(|| {
            let managed = self.numbers(self.root, "_NET_CLIENT_LIST_STACKING")?;
            let is_managed = !self.numbers(self.root, "_NET_SUPPORTING_WM_CHECK")?.is_empty();
            let windows = if is_managed { managed } else { self.x.query_tree(self.root)?.reply()?.children };
            for window in windows.into_iter().rev() {
                let Ok(about) = self.x.get_window_attributes(window)?.reply() else { continue };
                let is_usable = is_managed || (about.map_state == MapState::VIEWABLE && !about.override_redirect);
                if !is_usable || about.class == WindowClass::INPUT_ONLY || self.process(window)? != Some(app.pid) {
                    continue;
                }
                if is_managed {
                    let as_a_pager = [2, CURRENT_TIME, 0, 0, 0];
                    let request = ClientMessageEvent::new(32, window, self.atom("_NET_ACTIVE_WINDOW")?, as_a_pager);
                    let mask = EventMask::SUBSTRUCTURE_REDIRECT | EventMask::SUBSTRUCTURE_NOTIFY;
                    return Ok(self.x.send_event(false, self.root, mask, request)?.check()?);
                }
                self.x.configure_window(window, &ConfigureWindowAux::new().stack_mode(StackMode::ABOVE))?;
                return Ok(self.x.set_input_focus(InputFocus::POINTER_ROOT, window, CURRENT_TIME)?.check()?);
            }
            let message = format!("{} has no window on this display", text::quote(&app.name));
            Err(Error::new("no_window", message, "Check that DISPLAY is the app's.").retryable().into())
        })
    }

    pub fn screenshot(&self, area: Option<Area>) -> Result<Vec<u8>> {
        let (screen_width, screen_height) = (i32::from(self.size.0), i32::from(self.size.1));
        let Area { x, y, width, height } =
            area.unwrap_or(Area { x: 0, y: 0, width: screen_width, height: screen_height });
        if x < 0 || y < 0 || width < 1 || height < 1 || x + width > screen_width || y + height > screen_height {
            let hint = format!("Keep it within {screen_width} by {screen_height}.");
            return Err(Error::new("bad_region", "the region is empty or off the screen", hint));
        }
        let (width, height) = (width as u16, height as u16);
        let image = attempt(|| {
            Ok(self.x.get_image(ImageFormat::Z_PIXMAP, self.root, x as i16, y as i16, width, height, !0)?.reply()?)
        })?;
        if image.depth != 24 || image.data.len() != 4 * usize::from(width) * usize::from(height) {
            return Err(Error::new(
                "unsupported",
                "the screen is not in 24-bit colour",
                "Start the X server with a depth of 24.",
            ));
        }
        png(width, height, &image.data).map_err(|why| Error::new("internal", why.to_string(), "Report this."))
    }
}

/// From rows of blue, green, red and a spare byte.
fn png(width: u16, height: u16, pixels: &[u8]) -> Result<Vec<u8>, png::EncodingError> {
    let colours: Vec<_> = pixels.chunks(4).flat_map(|pixel| [pixel[2], pixel[1], pixel[0]]).collect();
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, width.into(), height.into());
    encoder.set_color(png::ColorType::Rgb);
    // A screen is mostly flat colour, which packs well as it is.
    encoder.set_filter(png::Filter::NoFilter);
    encoder.write_header()?.write_image_data(&colours)?;
    Ok(file)
}
