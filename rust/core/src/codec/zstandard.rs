//! Zstandard, through libzstd's streaming interface.

use std::io::{self, BufRead, Read};

use zstd::zstd_safe::zstd_sys::{self, ZSTD_EndDirective as Directive, ZSTD_cParameter::*};

use super::only_padding_follows;
use super::zstd_context::{Decoder, Encoder, Step};
use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::store::{Closed, Sink};
use crate::worker::Worker;

const LARGEST_WINDOW_LOG: u32 = 31;
const OUTPUT_BLOCK_BYTES: usize = 1 << 20;
/// One block. A task stops only between steps, and at level 19 this takes a tenth of a second.
const STEP_BYTES: usize = 128 << 10;
/// libzstd's own choice is four windows a job. Two cost a third less memory.
const WINDOWS_PER_JOB: u64 = 2;

pub struct Frames<R> {
    input: R,
    context: Decoder,
    between_frames: bool,
}

impl<R: BufRead> Frames<R> {
    pub fn new(input: R, window: u64) -> io::Result<Self> {
        let context = Decoder::new(window.ilog2().min(LARGEST_WINDOW_LOG))?;
        Ok(Self { input, context, between_frames: true })
    }
}

impl<R: BufRead> Read for Frames<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while !(self.between_frames && only_padding_follows(&mut self.input)?) {
            let input = self.input.fill_buf()?;
            let step = self.context.step(input, out)?;
            self.between_frames = step.ended;
            if input.is_empty() && step.written == 0 && !step.ended {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            self.input.consume(step.read);
            if step.written > 0 {
                return Ok(step.written);
            }
        }
        Ok(0)
    }
}

/// Compresses all that it is given into one frame.
pub struct FrameSink<'a> {
    worker: &'a Worker,
    context: Encoder,
    compressed: Buffer,
    sink: Box<dyn Sink + 'a>,
}

impl<'a> FrameSink<'a> {
    /// The frame states its `content_bytes`, without which one-shot decoders refuse it.
    pub fn new(
        worker: &'a Worker,
        sink: Box<dyn Sink + 'a>,
        level: i32,
        threads: u32,
        content_bytes: u64,
    ) -> Result<Self> {
        let parameters = [
            (ZSTD_c_compressionLevel, level),
            (ZSTD_c_checksumFlag, 1),
            (ZSTD_c_nbWorkers, if threads > 1 { threads as i32 } else { 0 }),
            (ZSTD_c_jobSize, job_bytes(level, content_bytes) as i32),
        ];
        let context = Encoder::new(&parameters, content_bytes).map_err(Error::System)?;
        Ok(Self { worker, context, compressed: Buffer::with_capacity(OUTPUT_BLOCK_BYTES)?, sink })
    }

    fn step(&mut self, input: &[u8], directive: Directive) -> Result<Step> {
        self.worker.advance(0)?;
        let mut step = Step::default();
        self.compressed
            .fill(|room| {
                step = self.context.step(input, room, directive)?;
                Ok(step.written)
            })
            .map_err(Error::System)?;
        if self.compressed.room() == 0 {
            self.sink.append(&mut self.compressed)?;
        }
        Ok(step)
    }
}

impl Sink for FrameSink<'_> {
    fn append(&mut self, buffer: &mut Buffer) -> Result<()> {
        for mut bytes in buffer.chunks(STEP_BYTES) {
            while !bytes.is_empty() {
                bytes = &bytes[self.step(bytes, Directive::ZSTD_e_continue)?.read..];
            }
        }
        buffer.clear();
        Ok(())
    }

    fn close(mut self: Box<Self>) -> Result<Closed> {
        while !self.step(&[], Directive::ZSTD_e_end)?.ended {}
        self.sink.append(&mut self.compressed)?;
        self.sink.close()
    }
}

fn parameters(level: i32, content_bytes: u64) -> zstd_sys::ZSTD_compressionParameters {
    // SAFETY: a pure function of its arguments. A size of 0 would mean "unknown".
    unsafe { zstd_sys::ZSTD_getCParams(level, content_bytes.max(1), 0) }
}

fn job_bytes(level: i32, content_bytes: u64) -> u64 {
    WINDOWS_PER_JOB << parameters(level, content_bytes).windowLog
}

pub fn encoder_memory(level: i32, threads: u32, content_bytes: u64) -> u64 {
    // SAFETY: a pure function of its argument.
    let context = unsafe {
        zstd_sys::ZSTD_estimateCStreamSize_usingCParams(parameters(level, content_bytes))
    };
    // A ring of input jobs, and the output of each, which at worst is as large.
    let jobs = if threads > 1 { 2 * (u64::from(threads) + 3) } else { 0 };
    let queued = (jobs * job_bytes(level, content_bytes)).min(2 * content_bytes);
    u64::from(threads) * context as u64 + queued + 4 * OUTPUT_BLOCK_BYTES as u64
}
