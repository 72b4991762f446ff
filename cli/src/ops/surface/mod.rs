//! `surface.*`.

super::entries!();

#[derive(Default)]
pub struct Surfaces;

impl Surfaces {
    /// The actuator for an effect whose write is held.
    pub fn actuator(
        &self,
        _host: &std::sync::Arc<crate::host::Host>,
        _spec: &sendonce_core::spec::Spec,
    ) -> Option<Box<dyn sendonce_ledger::Actuator>> {
        None
    }

    pub async fn close(&self) {}
}
