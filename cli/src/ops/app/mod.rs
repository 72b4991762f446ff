//! `app.*`.

super::entries!();

#[derive(Default)]
pub struct Apps;

impl Apps {
    /// The actuator for an effect that calls an app.
    pub fn actuator(
        &self,
        _host: &std::sync::Arc<crate::host::Host>,
        _spec: &sendonce_core::spec::Spec,
    ) -> Option<Box<dyn sendonce_ledger::Actuator>> {
        None
    }

    pub async fn close(&self) {}
}
