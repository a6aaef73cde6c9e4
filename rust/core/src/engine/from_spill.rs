//! Gathers from the spill, a bucket to a thread. A bucket that is too large is scattered again.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde::Deserialize;

use super::gather::Gather;
use super::pipeline::Pipeline;
use crate::buffer::Buffer;
use crate::cuts::{Cuts, steps};
use crate::error::{Error, Result};
use crate::order::BATCH;
use crate::spill::{Bucket, Extents, LONGEST_HEADER, SpillFile, SpillWriter};
use crate::store::Location;
use crate::threads;
use crate::worker::Worker;

/// Bounds the memory of the indexes that are read at once.
const MOST_EXTENTS: usize = 256 << 10;
const STREAM_WINDOW_BYTES: usize = 1 << 20;
/// Below this, reading a bucket's share of a run costs more than another pass.
const SMALLEST_EXTENT: u64 = 16 << 10;
const SMALLEST_FAN_OUT: u64 = 16;

#[derive(Deserialize)]
pub struct Spilled {
    files: Vec<SpillFile>,
    /// The buckets that make up the task's positions: the number of the first, and their bounds.
    first_bucket: usize,
    bucket_bounds: Vec<u64>,
    /// The most that a thread may load at once; at least the longest row.
    bucket_bytes: u64,
    longest: usize,
    /// A folder for further spill.
    scratch: Location,
}

/// Some buckets of one scatter, be it the first or a later one.
struct Level<'a> {
    files: &'a [SpillFile],
    first_bucket: usize,
    buckets: &'a Cuts,
}

impl Level<'_> {
    fn positions(&self, bucket: usize) -> Range<u64> {
        self.buckets.range(bucket - self.first_bucket)
    }

    fn rows(&self, bucket: usize) -> u64 {
        self.positions(bucket).end - self.positions(bucket).start
    }
}

impl Spilled {
    pub fn gather(&self, worker: &Worker, task: &Gather, pipeline: &mut Pipeline) -> Result<()> {
        let buckets = Cuts::new(self.bucket_bounds.clone());
        let level =
            Level { files: &self.files, first_bucket: self.first_bucket, buckets: &buckets };
        self.gather_level(worker, task, &level, pipeline)
    }

    fn gather_level(
        &self,
        worker: &Worker,
        task: &Gather,
        level: &Level,
        pipeline: &mut Pipeline,
    ) -> Result<()> {
        let runs: usize = level.files.iter().map(|file| file.indexes.len()).sum();
        let all: Vec<_> = (level.first_bucket..).take(level.buckets.len()).collect();
        for window in all.chunks((MOST_EXTENTS / runs.max(1)).max(task.threads)) {
            let extents = Extents::read(worker, level.files, window[0]..window[0] + window.len())?;
            let sized =
                |&bucket| (bucket, Bucket::footprint(extents.bytes(bucket), level.rows(bucket)));
            let sizes: Vec<_> = window.iter().map(sized).collect();
            let fits = |&(bucket, size): &(usize, u64)| {
                size <= self.bucket_bytes || level.rows(bucket) == 1
            };
            for group in sizes.chunk_by(|a, b| fits(a) && fits(b)) {
                if fits(&group[0]) {
                    load_and_emit(worker, task, level, &extents, group, pipeline)?;
                    continue;
                }
                let (bucket, size) = group[0];
                let buckets = self.subdivide(level.positions(bucket), size);
                let files = self.scatter_again(worker, task, &extents, bucket, &buckets)?;
                let finer = Level { files: &files, first_bucket: 0, buckets: &buckets };
                self.gather_level(worker, task, &finer, pipeline)?;
                files.iter().try_for_each(|file| worker.store.remove(&file.path))?;
            }
        }
        Ok(())
    }

    fn subdivide(&self, positions: Range<u64>, size: u64) -> Cuts {
        let most = (self.bucket_bytes / SMALLEST_EXTENT).max(SMALLEST_FAN_OUT);
        let count = (2 * size).div_ceil(self.bucket_bytes).min(most);
        let rows = (positions.end - positions.start).div_ceil(count);
        Cuts::from_lengths(
            positions.start,
            steps(positions, rows).map(|step| step.end - step.start),
        )
    }

    fn scatter_again(
        &self,
        worker: &Worker,
        task: &Gather,
        extents: &Extents,
        bucket: usize,
        buckets: &Cuts,
    ) -> Result<Vec<SpillFile>> {
        let (width, positions) = (task.format.width(), buckets.span());
        let expected_bytes = extents.bytes(bucket) / task.threads as u64;
        threads::map((0..task.threads).collect(), |share| {
            let path = Location(self.scratch.join(unique_name()));
            let run_bytes = self.bucket_bytes as usize;
            let mut spill =
                SpillWriter::new(worker, &path, buckets, width, run_bytes, expected_bytes)?;
            let mut window =
                Buffer::with_capacity(STREAM_WINDOW_BYTES.max(self.longest + LONGEST_HEADER))?;
            extents.stream(
                worker,
                bucket,
                (share, task.threads),
                width,
                &mut window,
                |slot, row| {
                    let position = positions.start + u64::from(slot);
                    if position >= positions.end || row.len() > self.longest {
                        return Err(Error::damaged(&self.scratch, "the spill is damaged"));
                    }
                    spill.push(position, row)
                },
            )?;
            Ok(SpillFile { indexes: spill.finish()?, path })
        })
    }
}

/// `sizes` gives the footprint of each bucket.
fn load_and_emit(
    worker: &Worker,
    task: &Gather,
    level: &Level,
    extents: &Extents,
    sizes: &[(usize, u64)],
    pipeline: &mut Pipeline,
) -> Result<()> {
    let largest = sizes.iter().map(|&(_, size)| size).max().unwrap_or(0);
    let state = || Bucket::with_capacity(largest, task.format.width());
    pipeline.run(sizes.iter(), largest as usize, state, |loaded, &(bucket, _), emitter| {
        loaded.load(worker, extents, bucket, level.rows(bucket) as usize)?;
        let (first_position, mut found) = (level.positions(bucket).start, Vec::new());
        steps(0..level.rows(bucket), BATCH as u64).try_for_each(|slots| {
            loaded.find(slots.start as usize..slots.end as usize, &mut found);
            emitter.emit(first_position + slots.start, &found)
        })
    })
}

/// Differs between threads, processes and repeats of a task. Hidden, as no later task needs it.
fn unique_name() -> String {
    use std::hash::{BuildHasher, RandomState};
    static NAMED: AtomicU64 = AtomicU64::new(0);
    let salt = (std::process::id(), NAMED.fetch_add(1, Relaxed));
    format!(".again-{:016x}", RandomState::new().hash_one(salt))
}

/// Frees the disk space under the first `buckets` buckets, once their output is durable.
#[derive(Deserialize)]
pub struct Free {
    files: Vec<SpillFile>,
    buckets: usize,
}

impl Free {
    pub fn run(&self, worker: &Worker) -> Result<()> {
        for file in self.files.chunks(1) {
            // The column may have been finished meanwhile, and its spill removed whole.
            let Ok(extents) = Extents::read(worker, file, 0..self.buckets) else { break };
            for (path, ranges) in extents.of(0..self.buckets) {
                worker.store.discard(path, &ranges);
            }
        }
        Ok(())
    }
}
