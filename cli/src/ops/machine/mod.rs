//! `machine.*`.

super::entries!();

#[derive(Default)]
pub struct Machine;

impl Machine {
    /// Adds an effect's computation to its rehearsal.
    pub fn around(
        &self,
        _host: &std::sync::Arc<crate::host::Host>,
        actuator: Box<dyn sendonce_ledger::Actuator>,
    ) -> Box<dyn sendonce_ledger::Actuator> {
        actuator
    }

    pub async fn close(&self) {}
}
