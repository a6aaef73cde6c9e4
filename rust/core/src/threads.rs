//! Threads that live no longer than a call, so that `fork` is safe between calls.

use std::panic::resume_unwind;
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, Sender, channel, sync_channel};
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

/// Runs `work` on `inputs`, and passes `consume` the outputs in order, for as long as it returns
/// true. A thread takes no other input until its output has been taken.
pub fn in_order<I, T: Send>(
    inputs: impl Iterator<Item = I> + Send,
    threads: usize,
    work: impl Fn(I) -> T + Sync,
    mut consume: impl FnMut(T) -> Result<bool>,
) -> Result<()> {
    let (inputs, (queue, claimed)) = (Mutex::new(inputs.fuse()), channel::<Receiver<T>>());
    let work_through = |queue: Sender<_>| loop {
        let (output, awaited) = sync_channel(0);
        let input = {
            let mut unclaimed = inputs.lock().unwrap();
            unclaimed.next().filter(|_| queue.send(awaited).is_ok())
        };
        if input.is_none_or(|input| output.send(work(input)).is_err()) {
            return Ok(());
        }
    };
    let lead = || {
        for awaited in claimed {
            if !consume(awaited.recv().map_err(|_| Error::Cancelled)?)? {
                break;
            }
        }
        Ok(())
    };
    alongside(vec![queue; threads], work_through, lead).map(drop)
}
