//! Threads that live no longer than a call, so that `fork` is safe between calls.

use std::panic::resume_unwind;
use std::thread::{Builder, scope};

use crate::error::{Error, Result};

/// Runs `work` on a thread for each of `inputs`, and `lead` on this one.
pub fn alongside<I: Send, T: Send, L>(
    inputs: Vec<I>,
    work: impl Fn(I) -> Result<T> + Sync,
    lead: impl FnOnce() -> Result<L>,
) -> Result<Vec<T>> {
    scope(|scope| {
        let work = &work;
        let threads: Vec<_> = inputs
            .into_iter()
            .map(|input| Builder::new().spawn_scoped(scope, move || work(input)))
            .collect();
        let mut failure = lead().err();
        let mut outputs = Vec::new();
        for thread in threads {
            let joined = thread.map_err(Error::System);
            match joined.and_then(|t| t.join().unwrap_or_else(|panic| resume_unwind(panic))) {
                Ok(output) => outputs.push(output),
                // One failure cancels the others; report the cause.
                Err(error) if matches!(failure, None | Some(Error::Cancelled)) => {
                    failure = Some(error);
                }
                Err(_) => {}
            }
        }
        failure.map_or(Ok(outputs), Err)
    })
}

/// Runs `work` on a thread for each of `inputs`.
pub fn map<I: Send, T: Send>(
    inputs: Vec<I>,
    work: impl Fn(I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    alongside(inputs, work, || Ok(()))
}
