//! `world.*`, `audit.*` and `appspace.*`: views of recorded runs.

pub mod appspace;
pub mod audit;
mod camera;
pub mod explore;
pub mod packed;
pub mod record;
pub mod store;

super::entries!(
    record::Record,
    record::Run,
    explore::List,
    explore::Open,
    explore::Traverse,
    explore::Evaluate,
    explore::Coverage,
    audit::Run,
    audit::compare::Compare,
    appspace::Attach,
    appspace::Checkpoint,
    appspace::Branch,
    appspace::Restore,
    appspace::Adopt,
    appspace::effects::Stage,
    appspace::effects::Finalize
);
