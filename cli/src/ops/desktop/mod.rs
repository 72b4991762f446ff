//! `desktop.*`.

super::entries!();

#[derive(Default)]
pub struct Desktop;

impl Desktop {
    /// The actuator for an effect on the desktop.
    pub fn actuator(
        &self,
        _host: &std::sync::Arc<crate::host::Host>,
        _spec: &sendonce_core::spec::Spec,
    ) -> Option<Box<dyn sendonce_ledger::Actuator>> {
        None
    }

    pub async fn close(&self) {}
}
