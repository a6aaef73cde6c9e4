//! Gives values their codes again. The dictionary only grows, so earlier batches stay right.

use std::collections::HashMap;
use std::mem::take;

use arrow_buffer::Buffer;
use arrow_data::ArrayData;
use arrow_schema::DataType;

use super::NONE_NULL;
use super::builder::Builder;
use crate::{Categories, Error, Result};

pub(super) struct Dictionary {
    categories: Categories,
    key_bytes: usize,
    keys: Vec<u8>,
    codes: HashMap<Vec<u8>, u64>,
    /// Every value, as `values(1)`.
    entries: Vec<u8>,
    count: usize,
    pub values: Builder,
    built: Option<ArrayData>,
}

impl Dictionary {
    pub fn new(index: &DataType, values: &DataType, categories: &Categories) -> Self {
        let codes = categories.values.iter().zip(0..).filter_map(|(entry, code)| {
            entry.strip_prefix(&[NONE_NULL]).map(|value| (value.to_vec(), code))
        });
        Self {
            key_bytes: index.primitive_width().expect("an integer"),
            keys: Vec::new(),
            codes: codes.collect(),
            entries: categories.values.iter().flatten().copied().collect(),
            count: categories.values.len(),
            values: Builder::new(values, &mut [].iter()),
            built: None,
            categories: categories.clone(),
        }
    }

    pub fn push(&mut self, input: &mut &[u8]) -> Option<()> {
        let before = *input;
        self.values.push_present(1, input)?; // only to learn where the value ends
        let value = &before[..before.len() - input.len()];
        let code = self.codes.get(value).copied().unwrap_or_else(|| {
            self.codes.insert(value.to_vec(), self.count as u64);
            self.entries.push(NONE_NULL);
            self.entries.extend_from_slice(value);
            self.count += 1;
            self.count as u64 - 1
        });
        self.keys.extend_from_slice(&code.to_le_bytes()[..self.key_bytes]);
        Some(())
    }

    pub fn push_null(&mut self) {
        self.keys.resize(self.keys.len() + self.key_bytes, 0);
    }

    /// The keys since the last call, and all values.
    pub fn finish(&mut self) -> Result<(Buffer, ArrayData)> {
        self.categories.admit(self.count)?;
        self.values.finish()?;
        let values = match self.built.take().filter(|built| built.len() == self.count) {
            Some(built) => built,
            None => {
                let mut entries = &self.entries[..];
                let pushed = (0..self.count).try_for_each(|_| self.values.push(1, &mut entries));
                pushed.ok_or_else(|| Error::Invalid("a category does not fit its type".into()))?;
                self.values.finish()?
            }
        };
        Ok((Buffer::from_vec(take(&mut self.keys)), self.built.insert(values).clone()))
    }
}
