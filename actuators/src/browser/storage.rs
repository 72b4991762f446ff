//! What a context remembers: its cookies, and how to make it forget everything.

use chromiumoxide::cdp::browser_protocol::network::{self, ClearBrowserCacheParams, CookieParam};
use chromiumoxide::cdp::browser_protocol::page::ResetNavigationHistoryParams;
use chromiumoxide::cdp::browser_protocol::storage::{
    ClearCookiesParams, ClearDataForOriginParams, GetCookiesParams, SetCookiesParams,
};
use futures::future::OptionFuture;
use sendonce_core::Result;
use serde::{Deserialize, Serialize};

use super::context::Context;
use super::errors;
use super::pointer::leave_the_page;
use super::tabs::Tabs;
use super::world::NOTHING;

/// A context's cookies. They are credentials, so this has no `Debug`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Cookies {
    cookies: Vec<CookieParam>,
}

impl Context {
    pub async fn export_cookies(&self) -> Result<Cookies> {
        self.root.call_as(GetCookiesParams { browser_context_id: Some(self.tracker.context.clone().into()) }).await
    }

    /// What the browser itself would send to this address. It must stay out of every record.
    pub async fn cookie_header(&self, url: &url::Url) -> Result<Option<http::HeaderValue>> {
        let asked = network::GetCookiesParams { urls: Some(vec![url.to_string()]) };
        let Cookies { mut cookies } = self.tab()?.session.call_as(asked).await?;
        // The protocol gives no order, and servers take the first of a name: longer paths lead (RFC 6265, 5.4).
        cookies.sort_by_key(|cookie| std::cmp::Reverse(cookie.path.as_ref().map(String::len)));
        let pair = |CookieParam { name, value, .. }| if name.is_empty() { value } else { format!("{name}={value}") };
        let pairs: Vec<_> = cookies.into_iter().map(pair).collect();
        Ok(http::HeaderValue::from_bytes(pairs.join("; ").as_bytes()).ok().filter(|header| !header.is_empty()))
    }

    pub async fn import_cookies(&self, cookies: &Cookies) -> Result<()> {
        // An empty list would be left out of the command, which Chromium refuses.
        if cookies.cookies.is_empty() {
            return Ok(());
        }
        // Chromium reports a session cookie as expiring at -1.
        let cookie = |cookie: &CookieParam| CookieParam {
            expires: cookie.expires.clone().filter(|at| *at.inner() >= 0.0),
            ..cookie.clone()
        };
        let (cookies, context) = (cookies.cookies.iter().map(cookie).collect(), self.tracker.context.clone());
        self.root.call(SetCookiesParams { cookies, browser_context_id: Some(context.into()) }).await.map(drop)
    }

    /// Discards the cookies and all else that pages left. The path `blank` must give an empty page on their origin.
    ///
    /// `false` if something may remain, as it does after pages of two origins.
    pub async fn wipe(&self, blank: &str, keep_cache: bool) -> Result<bool> {
        let origins = self.read(|tabs| tabs.origins.clone());
        match &origins[..] {
            [] => {}
            [origin] if origin.is_tuple() => self.wipe_origin(&origin.ascii_serialization(), blank, keep_cache).await?,
            _ => return Ok(false),
        }
        self.root.call(ClearCookiesParams { browser_context_id: Some(self.tracker.context.clone().into()) }).await?;
        self.take_downloads();
        self.take_dialogs();
        Ok(self.change(|tabs| std::mem::take(&mut tabs.origins)) == origins && self.tab_count() == 1)
    }

    async fn wipe_origin(&self, origin: &str, blank: &str, keep_cache: bool) -> Result<()> {
        let (tab, blank) = (self.tab()?.session, format!("{origin}{blank}"));
        let clear = |what| tab.call(ClearDataForOriginParams::new(origin, what));
        // A service worker would answer for the blank page.
        clear("service_workers").await?;
        self.open(&blank).await?;
        let world = self.read(Tabs::main_world).ok_or_else(errors::page_changed)?;
        if self.tab()?.url != blank {
            return Err(errors::page_changed());
        }
        leave_the_page(&tab);
        let cache = OptionFuture::from((!keep_cache).then(|| tab.call(ClearBrowserCacheParams::default())));
        futures::try_join!(
            clear("all"),
            world.call::<(), _>(&self.secrets, "forgetTab", NOTHING),
            tab.call(ResetNavigationHistoryParams::default()),
            async { cache.await.transpose() },
        )
        .map(drop)
    }
}
