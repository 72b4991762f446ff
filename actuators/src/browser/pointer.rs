//! The mouse: aiming through frames, clicking, dragging and the wheel.

use chromiumoxide::cdp::browser_protocol::input::{DispatchMouseEventParams, DispatchMouseEventType, MouseButton};
use sendonce_core::Result;
use sendonce_core::step::Target;
use serde::{Deserialize, Serialize};

use super::context::Context;
use super::errors;
use super::keyboard::refuse_secret_field;
use super::locate::{Element, Reach};
use super::pipe::Session;
use super::world::NOTHING;

/// Libraries start a drag only after some travel, and pick the drop target from the moves that follow.
const DRAG_MOVES: u32 = 6;
const OUTSIDE: Point = Point { x: -1.0, y: -1.0 };

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Point {
    x: f64,
    y: f64,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    Hover,
    Click,
    Type,
    Drop,
}

impl Element {
    /// Scrolls to the element, and returns a point that reaches it: in its own frame, and in the tab.
    pub async fn aim(&self, purpose: Purpose, attempt: u32) -> Result<(Point, Point)> {
        let inner = self.call("aim", (self.number, purpose, attempt)).await?;
        Ok((inner, self.in_tab(inner).await?))
    }

    async fn in_tab(&self, mut point: Point) -> Result<Point> {
        for (world, frame) in &self.document.frames {
            let outer = world.call(&self.secrets, "pointThroughFrame", (frame, point));
            point = outer.await.map_err(|error| self.blame(error))?;
        }
        Ok(point)
    }

    /// Moves the pointer onto the element, and checks that it is still there: hovering changes many pages.
    pub async fn approach(&self, purpose: Purpose, attempt: u32) -> Result<Point> {
        let (inner, point) = self.aim(purpose, attempt).await?;
        self.input.call(mouse(DispatchMouseEventType::MouseMoved, point)).await?;
        self.call::<()>("confirmAim", (self.number, purpose, inner)).await?;
        let now = self.in_tab(inner).await?;
        if (now.x - point.x).hypot(now.y - point.y) > 1.0 {
            return Err(self.blame(errors::refusal("target_obscured", "is still moving", &[])));
        }
        Ok(point)
    }
}

impl Context {
    pub(super) async fn point_at(&self, target: &Target, purpose: Purpose) -> Result<(Element, Point)> {
        let approach = |element: Element, attempt| async move { element.approach(purpose, attempt).await };
        self.ready(target, Reach::Exposed, approach).await
    }

    pub(super) async fn click(&self, target: &Target) -> Result<Element> {
        let (element, point) = self.point_at(target, Purpose::Click).await?;
        self.click_at(&element, point).await?;
        Ok(element)
    }

    pub(super) async fn click_at(&self, element: &Element, point: Point) -> Result<()> {
        element.input.tell(left_button(DispatchMouseEventType::MousePressed, point));
        let release = element.input.call(left_button(DispatchMouseEventType::MouseReleased, point));
        self.deliver(&element.document.world, release).await
    }

    pub(super) async fn drag(&self, source: &Target, destination: &Target) -> Result<Element> {
        let (onto, ()) = self.ready(destination, Reach::Exposed, |_, _| async { Ok(()) }).await?;
        let (element, from) = self.point_at(source, Purpose::Click).await?;
        refuse_secret_field(&element.node)?;
        let input = &element.input;
        let mut held = Held { input, down: true };
        input.call(left_button(DispatchMouseEventType::MousePressed, from)).await?;
        // The drag has to start before the destination is scrolled into view.
        for nudge in [2.0, 8.0] {
            input.call(left_button(DispatchMouseEventType::MouseMoved, Point { x: from.x + nudge, ..from })).await?;
        }
        let (_, to) = onto.aim(Purpose::Drop, 0).await?;
        for share in (1..=DRAG_MOVES).chain([DRAG_MOVES]).map(|step| f64::from(step) / f64::from(DRAG_MOVES)) {
            let point = Point { x: from.x + (to.x - from.x) * share, y: from.y + (to.y - from.y) * share };
            input.call(left_button(DispatchMouseEventType::MouseMoved, point)).await?;
        }
        held.down = false;
        self.deliver(&onto.document.world, input.call(left_button(DispatchMouseEventType::MouseReleased, to))).await?;
        drop(held);
        Ok(element)
    }

    /// With neither a target nor a distance, it goes down one screen.
    pub(super) async fn scroll(
        &self,
        target: Option<&Target>,
        x: Option<i32>,
        y: Option<i32>,
    ) -> Result<Option<Element>> {
        let (width, height) = (f64::from(self.tracker.options.width), f64::from(self.tracker.options.height));
        let no_distance = x.is_none() && y.is_none();
        let (element, point) = match target {
            Some(target) => {
                let aim = |element: Element, attempt| async move { element.aim(Purpose::Hover, attempt).await };
                let (element, (_, point)) = self.ready(target, Reach::Exposed, aim).await?;
                if no_distance {
                    return Ok(Some(element));
                }
                (Some(element), point)
            }
            None => (None, Point { x: width / 2.0, y: height / 2.0 }),
        };
        let (delta_x, delta_y) = (x.unwrap_or(0).into(), if no_distance { height } else { y.unwrap_or(0).into() });
        let (delta_x, delta_y) = (Some(delta_x), Some(delta_y));
        let wheel = DispatchMouseEventParams { delta_x, delta_y, ..mouse(DispatchMouseEventType::MouseWheel, point) };
        // The wheel acts on what was last drawn, and the page learns of it a frame later.
        let world = self.main_world().await?;
        self.deliver(&world, world.call::<(), _>(&self.secrets, "drawn", NOTHING)).await?;
        self.deliver(&world, self.tab()?.session.call(wheel)).await?;
        self.deliver(&world, world.call::<(), _>(&self.secrets, "drawn", NOTHING)).await?;
        Ok(element)
    }
}

/// Lets go of the button if a drag fails or is cancelled: outside the page, where that drops and clicks nothing.
struct Held<'a> {
    input: &'a Session,
    down: bool,
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        if self.down {
            self.input.tell(left_button(DispatchMouseEventType::MouseReleased, OUTSIDE));
        }
    }
}

/// So that the next document does not find the pointer over one of its elements.
pub fn leave_the_page(input: &Session) {
    input.tell(mouse(DispatchMouseEventType::MouseMoved, OUTSIDE));
}

fn mouse(kind: DispatchMouseEventType, Point { x, y }: Point) -> DispatchMouseEventParams {
    DispatchMouseEventParams::new(kind, x, y)
}

fn left_button(kind: DispatchMouseEventType, point: Point) -> DispatchMouseEventParams {
    let buttons = Some(i64::from(kind != DispatchMouseEventType::MouseReleased));
    let click_count = Some(i64::from(kind != DispatchMouseEventType::MouseMoved));
    // A real press has half the full pressure, and some pages take one with none for a screen reader's.
    let force = buttons.map(|down| down as f64 / 2.0);
    DispatchMouseEventParams { button: Some(MouseButton::Left), buttons, click_count, force, ..mouse(kind, point) }
}
