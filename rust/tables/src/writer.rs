//! Collects rows into groups, for the writer of either container.

use serde::Deserialize;

use crate::rows::whole_row;
use crate::weight::Weight;
use crate::{Compression, Container, Result, Template, ipc, parquet};

/// A batch, its pages and a compressor.
const ENCODER_BYTES: u64 = 8 << 20;
/// The writer of a Parquet column that waits for its turn.
const LEAF_BYTES: u64 = 48 << 10;

#[derive(Deserialize)]
pub struct Settings {
    pub(crate) template: Template,
    pub(crate) compression: Compression,
    pub(crate) level: u32,
    /// The weight of the rows that make a row group or a record batch.
    group_bytes: usize,
    threads: usize,
    /// Several times `memory` may be taken.
    pub has_room: bool,
}

impl Settings {
    pub fn container(&self) -> Container {
        self.template.container
    }

    /// Whether the fields of a row group are encoded one after another.
    pub fn is_wide(&self) -> bool {
        self.template.leaves > parquet::MOST_WRITTEN_AT_ONCE as u64
    }

    /// All the batches of an Arrow file share its dictionaries, which one encoder must keep.
    pub(crate) fn encoders(&self) -> usize {
        let is_alone =
            self.container() != Container::Parquet && !self.template.categories.is_empty();
        if is_alone { 1 } else { self.threads }
    }

    /// About the most that writing a file with `part_bytes` of rows takes.
    pub fn memory(&self, part_bytes: u64) -> u64 {
        let part_bytes = self.template.weight.most_of(part_bytes);
        let group = part_bytes.min(self.group_bytes as u64);
        let encoders = part_bytes.div_ceil(group.max(1)).clamp(1, self.encoders() as u64);
        // An encoder has its rows and what it makes of them, and for a wide table their arrays too.
        // For Arrow it has those, and their compressed buffers. Meanwhile, the next group is
        // collected and the one before is written.
        let leaves = self.template.leaves;
        let copies = match self.container() {
            Container::Parquet => 2 + u64::from(self.is_wide()),
            _ => 4,
        };
        encoders * (copies * group + ENCODER_BYTES + leaves * LEAF_BYTES) + 3 * group
    }
}

pub trait GroupWriter: Send {
    /// Takes whole rows, and gives back a buffer that it has done with, or a new one.
    fn write(&mut self, rows: Vec<u8>) -> Result<Vec<u8>>;

    /// The bytes of the file that the caller has yet to drain.
    fn output(&mut self) -> &mut Vec<u8>;

    fn finish(&mut self) -> Result<()>;
}

/// Takes rows in blocks of any size, and gives the bytes of a file.
pub struct Writer {
    groups: Box<dyn GroupWriter>,
    group_bytes: usize,
    pending: Vec<u8>,
    /// Where the last whole row in `pending` ends.
    whole: usize,
    /// The weight of those rows.
    collected: u64,
    weight: Weight,
}

impl Writer {
    pub fn new(settings: &Settings) -> Result<Self> {
        let groups: Box<dyn GroupWriter> = match settings.container() {
            Container::Parquet => Box::new(parquet::Writer::new(settings)?),
            _ => Box::new(ipc::Writer::new(settings)?),
        };
        Ok(Self {
            groups,
            group_bytes: settings.group_bytes,
            pending: Vec::new(),
            whole: 0,
            collected: 0,
            weight: settings.template.weight,
        })
    }

    pub fn push(&mut self, bytes: &[u8]) -> Result<()> {
        if self.pending.capacity() < self.group_bytes {
            self.pending.reserve_exact(self.group_bytes + 2 * bytes.len());
        }
        self.pending.extend_from_slice(bytes);
        while let Some(size) = whole_row(&self.pending[self.whole..]) {
            self.whole += size;
            self.collected = self.collected.saturating_add(self.weight.of_row(size as u64));
            if self.collected >= self.group_bytes as u64 {
                self.collected = 0;
                let rest = self.pending.split_off(std::mem::take(&mut self.whole));
                self.pending = self.groups.write(std::mem::take(&mut self.pending))?;
                self.pending.clear();
                self.pending.extend_from_slice(&rest);
            }
        }
        Ok(())
    }

    /// The bytes of the file that are ready. The caller drains them.
    pub fn output(&mut self) -> &mut Vec<u8> {
        self.groups.output()
    }

    pub fn finish(&mut self) -> Result<()> {
        if !self.pending.is_empty() {
            self.groups.write(std::mem::take(&mut self.pending))?;
        }
        self.groups.finish()
    }
}
