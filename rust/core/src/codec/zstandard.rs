//! Zstandard, through libzstd's streaming interface.

use std::io::{self, BufRead, Read};

use zstd::zstd_safe::zstd_sys::{self, ZSTD_EndDirective as Directive, ZSTD_ErrorCode};
use zstd::zstd_safe::{self, CCtx, CParameter, DCtx, DParameter, InBuffer, OutBuffer};

use super::only_padding_follows;
use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::store::Sink;
use crate::worker::Worker;

const LARGEST_WINDOW_LOG: u32 = 31;
const OUTPUT_BLOCK_BYTES: usize = 1 << 20;
/// One block. A task stops only between steps, and at level 19 this takes a tenth of a second.
const STEP_BYTES: usize = 128 << 10;
/// libzstd's own choice is four windows a job. Two cost a third less memory.
const WINDOWS_PER_JOB: u64 = 2;

fn io_error(code: usize) -> io::Error {
    // SAFETY: a pure function of its argument.
    match unsafe { zstd_sys::ZSTD_getErrorCode(code) } {
        ZSTD_ErrorCode::ZSTD_error_frameParameter_windowTooLarge => {
            io::ErrorKind::OutOfMemory.into()
        }
        _ => io::Error::other(zstd_safe::get_error_name(code)),
    }
}

pub struct Frames<R> {
    input: R,
    context: DCtx<'static>,
    between_frames: bool,
}

impl<R: BufRead> Frames<R> {
    pub fn new(input: R, window: u64) -> io::Result<Self> {
        let mut context = DCtx::create();
        let limit = DParameter::WindowLogMax(window.ilog2().min(LARGEST_WINDOW_LOG));
        context.set_parameter(limit).map_err(io_error)?;
        Ok(Self { input, context, between_frames: true })
    }
}

impl<R: BufRead> Read for Frames<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let mut output = OutBuffer::around(out);
        while output.pos() == 0 {
            if self.between_frames && only_padding_follows(&mut self.input)? {
                break;
            }
            let mut input = InBuffer::around(self.input.fill_buf()?);
            let hint = self.context.decompress_stream(&mut output, &mut input).map_err(io_error)?;
            self.between_frames = hint == 0;
            if input.src.is_empty() && output.pos() == 0 && hint != 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            let consumed = input.pos();
            self.input.consume(consumed);
        }
        Ok(output.pos())
    }
}

/// Compresses all that it is given into one frame.
pub struct FrameSink<'a> {
    worker: &'a Worker,
    context: CCtx<'static>,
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
        let failed = |code| Error::System(io_error(code));
        let mut context = CCtx::create();
        for parameter in [
            CParameter::CompressionLevel(level),
            CParameter::ChecksumFlag(true),
            CParameter::NbWorkers(if threads > 1 { threads } else { 0 }),
            CParameter::JobSize(job_bytes(level, content_bytes) as u32),
        ] {
            context.set_parameter(parameter).map_err(failed)?;
        }
        context.set_pledged_src_size(Some(content_bytes)).map_err(failed)?;
        Ok(Self { worker, context, compressed: Buffer::with_capacity(OUTPUT_BLOCK_BYTES)?, sink })
    }

    /// Returns how much libzstd has yet to flush.
    fn step(&mut self, input: &mut InBuffer, directive: Directive) -> Result<usize> {
        self.worker.advance(0)?;
        let mut unflushed = 0;
        self.compressed
            .fill(|room| {
                let mut output = OutBuffer::around(room);
                unflushed = self.context.compress_stream2(&mut output, input, directive)?;
                Ok(output.pos())
            })
            .map_err(|code| Error::System(io_error(code)))?;
        if self.compressed.room() == 0 {
            self.sink.append(&mut self.compressed)?;
        }
        Ok(unflushed)
    }
}

impl Sink for FrameSink<'_> {
    fn append(&mut self, buffer: &mut Buffer) -> Result<()> {
        for bytes in buffer.chunks(STEP_BYTES) {
            let mut input = InBuffer::around(bytes);
            while input.pos() < bytes.len() {
                self.step(&mut input, Directive::ZSTD_e_continue)?;
            }
        }
        buffer.clear();
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<u64> {
        while self.step(&mut InBuffer::around(&[]), Directive::ZSTD_e_end)? > 0 {}
        self.sink.append(&mut self.compressed)?;
        self.sink.finish()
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
