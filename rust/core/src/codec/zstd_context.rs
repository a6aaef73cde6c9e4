//! libzstd's contexts. Those of the `zstd` crate take no allocator.

use std::ffi::c_int;
use std::io;
use std::ptr::{self, NonNull};

use zstd::zstd_safe::{get_error_name, zstd_sys::*};

use super::allocator::{allocate, free};

const ALLOCATOR: ZSTD_customMem =
    ZSTD_customMem { customAlloc: Some(allocate), customFree: Some(free), opaque: ptr::null_mut() };

/// How far one call got.
#[derive(Default)]
pub struct Step {
    pub read: usize,
    pub written: usize,
    /// The frame is complete and flushed.
    pub ended: bool,
}

pub struct Decoder(NonNull<ZSTD_DCtx>);

impl Decoder {
    /// A frame with a larger window fails with `OutOfMemory`.
    pub fn new(window_log: u32) -> io::Result<Self> {
        // SAFETY: `ALLOCATOR` is a matching pair of functions, and the context is live.
        unsafe {
            let decoder = Self(created(ZSTD_createDCtx_advanced(ALLOCATOR))?);
            let limit = ZSTD_dParameter::ZSTD_d_windowLogMax;
            checked(ZSTD_DCtx_setParameter(decoder.0.as_ptr(), limit, window_log as c_int))?;
            Ok(decoder)
        }
    }

    pub fn step(&mut self, input: &[u8], output: &mut [u8]) -> io::Result<Step> {
        // SAFETY: the context is live, and `step` gives valid buffers.
        step(input, output, |input, output| unsafe {
            ZSTD_decompressStream(self.0.as_ptr(), output, input)
        })
    }
}

impl Drop for Decoder {
    fn drop(&mut self) {
        // SAFETY: the context is owned, and not used again.
        unsafe { ZSTD_freeDCtx(self.0.as_ptr()) };
    }
}

pub struct Encoder(NonNull<ZSTD_CCtx>);

// SAFETY: a context is tied to no thread, and only `&mut self` reaches it.
unsafe impl Send for Encoder {}

impl Encoder {
    /// For one frame of exactly `content_bytes`.
    pub fn new(parameters: &[(ZSTD_cParameter, c_int)], content_bytes: u64) -> io::Result<Self> {
        // SAFETY: `ALLOCATOR` is a matching pair of functions, and the context is live.
        unsafe {
            let encoder = Self(created(ZSTD_createCCtx_advanced(ALLOCATOR))?);
            for &(parameter, value) in parameters {
                checked(ZSTD_CCtx_setParameter(encoder.0.as_ptr(), parameter, value))?;
            }
            checked(ZSTD_CCtx_setPledgedSrcSize(encoder.0.as_ptr(), content_bytes))?;
            Ok(encoder)
        }
    }

    pub fn step(
        &mut self,
        input: &[u8],
        output: &mut [u8],
        directive: ZSTD_EndDirective,
    ) -> io::Result<Step> {
        // SAFETY: the context is live, and `step` gives valid buffers, which libzstd does not keep.
        step(input, output, |input, output| unsafe {
            ZSTD_compressStream2(self.0.as_ptr(), output, input, directive)
        })
    }
}

impl Drop for Encoder {
    fn drop(&mut self) {
        // SAFETY: the context is owned, and not used again.
        unsafe { ZSTD_freeCCtx(self.0.as_ptr()) };
    }
}

fn step(
    input: &[u8],
    output: &mut [u8],
    call: impl FnOnce(&mut ZSTD_inBuffer, &mut ZSTD_outBuffer) -> usize,
) -> io::Result<Step> {
    let mut input = ZSTD_inBuffer { src: input.as_ptr().cast(), size: input.len(), pos: 0 };
    let mut output = ZSTD_outBuffer { dst: output.as_mut_ptr().cast(), size: output.len(), pos: 0 };
    let left = checked(call(&mut input, &mut output))?;
    Ok(Step { read: input.pos, written: output.pos, ended: left == 0 })
}

fn created<T>(context: *mut T) -> io::Result<NonNull<T>> {
    NonNull::new(context).ok_or_else(io::Error::last_os_error)
}

fn checked(code: usize) -> io::Result<usize> {
    // SAFETY: a pure function of its argument.
    match unsafe { ZSTD_getErrorCode(code) } {
        ZSTD_ErrorCode::ZSTD_error_no_error => Ok(code),
        ZSTD_ErrorCode::ZSTD_error_frameParameter_windowTooLarge => {
            Err(io::ErrorKind::OutOfMemory.into())
        }
        _ => Err(io::Error::other(get_error_name(code))),
    }
}
