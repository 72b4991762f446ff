//! Sensors, and an effect's `expect`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sendonce_core::expect::{Condition, Findings};
use sendonce_core::step::desktop::{Region, Sensor};
use sendonce_core::{Error, Result};
use serde_json::{Value, json};

use super::Run;
use crate::backend::Area;
use crate::find::Locator;
use crate::plan::Planned;
use crate::tree::Tree;

/// The largest screenshot that an answer holds. A larger one is in the effect's record only.
const INLINE: usize = 512 << 10;
const MOST_SCREENSHOTS: usize = 16;

impl Run<'_> {
    pub(super) fn sense(&mut self, planned: &Planned, sensor: &Sensor, save_as: Option<&String>) -> Result<()> {
        let seen = match sensor {
            Sensor::WindowTitle {} => {
                let app = self.app_of(planned)?;
                let title = match self.read(&app)?.title() {
                    title if title.is_empty() || title == app.name => app.name,
                    title => format!("{} — {title}", app.name),
                };
                json!({ "value": title })
            }
            Sensor::AxValue { element_ref } => {
                let (tree, at) = self.locate(planned, Locator::Ref(element_ref))?;
                json!({ "value": tree.elements[at].ax_value().unwrap_or_default() })
            }
            Sensor::Screenshot { region } => self.screenshot(*region)?,
        };
        if let Some(name) = save_as {
            let value = seen["value"].as_str().map_or_else(|| seen.to_string(), Into::into);
            self.done.memory.saved.insert(name.clone(), value);
        }
        self.done.result = Some(seen);
        Ok(())
    }

    fn screenshot(&mut self, region: Option<Region>) -> Result<Value> {
        let area = |Region { x, y, width, height }| {
            let [x, y] = [x, y].map(|pixel| pixel.map_or(0, |pixel| pixel.0.into()));
            Area { x, y, width: width.0.into(), height: height.0.into() }
        };
        let png = self.desk.0.screenshot(region.map(area))?;
        let seen = match png.len() {
            bytes @ ..=INLINE => json!({ "png_b64": STANDARD.encode(&png), "bytes": bytes }),
            bytes => json!({ "value": "TOO_LARGE", "bytes": bytes }),
        };
        if self.done.screenshots.len() < MOST_SCREENSHOTS {
            self.done.screenshots.push(png);
        }
        Ok(seen)
    }

    /// `None` where the app is not running, which is how some apps answer a press.
    pub(super) fn tree_of(&mut self, app: &str) -> Result<Option<Tree>> {
        match self.app("read", app).and_then(|app| self.read(&app)) {
            Err(error) if error.code == "app_not_found" => Ok(None),
            read => read.map(Some),
        }
    }

    pub(super) fn note_what_is_present(&mut self) -> Result<()> {
        self.present = self.findings(false)?;
        Ok(())
    }

    pub(super) fn expect(&mut self) -> Result<()> {
        let Some((expect, _)) = &self.plan.expect else { return Ok(()) };
        self.poll(expect.within(), |run| {
            let findings = Findings { expect, holds: run.findings(true)? };
            if findings.met() {
                return Ok(());
            }
            let failed = serde_json::to_string(&findings.failed().collect::<Vec<_>>()).unwrap_or_default();
            Err(Error::new("expect_unmet", format!("this did not hold: {failed}"), "Look at the app.").retryable())
        })
    }

    /// For each condition, whether it holds `afterwards`, or else whether its target is there.
    fn findings(&mut self, afterwards: bool) -> Result<Vec<bool>> {
        let Some((expect, apps)) = &self.plan.expect else { return Ok(Vec::new()) };
        let mut holds = Vec::new();
        for (index, (condition, app)) in expect.conditions().zip(apps).enumerate() {
            let tree = self.tree_of(app)?;
            let found = tree.as_ref().zip(condition.target()).map(|(tree, it)| tree.all(Locator::Target(it), false));
            let (found, before) = (found.unwrap_or_default(), self.present.get(index).copied());
            holds.push(match (condition, &tree, &found[..]) {
                _ if !afterwards => !found.is_empty(),
                (Condition::Appears(_), _, [_, ..]) => before != Some(true),
                (Condition::Disappears(target), tree, []) => {
                    before != Some(false) && !tree.as_ref().is_some_and(|tree| tree.may_hide(target.role.as_deref()))
                }
                (Condition::State(is), Some(tree), [only]) => is.holds(&tree.elements[*only].node),
                _ => false,
            });
        }
        Ok(holds)
    }
}
