//! Encodes groups of rows on threads of their own, and gives the results back in order.

use std::collections::VecDeque;
use std::panic::resume_unwind;
use std::thread::{Builder, JoinHandle};

use crate::Result;

/// What was made of a group, and the buffer that its rows came in.
pub type Encoded<T> = (Result<T>, Vec<u8>);

pub struct Lanes<T> {
    count: usize,
    running: VecDeque<JoinHandle<Encoded<T>>>,
}

impl<T: Send + 'static> Lanes<T> {
    pub fn new(count: usize) -> Self {
        Self { count, running: VecDeque::new() }
    }

    /// Waits for the oldest group if no lane is free.
    pub fn make_room(&mut self) -> Option<Encoded<T>> {
        if self.running.len() == self.count { self.oldest() } else { None }
    }

    pub fn start(
        &mut self,
        rows: Vec<u8>,
        encode: impl FnOnce(&[u8]) -> Result<T> + Send + 'static,
    ) -> Result<()> {
        self.running.push_back(Builder::new().spawn(move || (encode(&rows), rows))?);
        Ok(())
    }

    pub fn oldest(&mut self) -> Option<Encoded<T>> {
        Some(self.running.pop_front()?.join().unwrap_or_else(|panic| resume_unwind(panic)))
    }
}

impl<T> Drop for Lanes<T> {
    fn drop(&mut self) {
        self.running.drain(..).for_each(|thread| drop(thread.join()));
    }
}
