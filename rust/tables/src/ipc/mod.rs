//! Arrow IPC: files (Feather 2), and streams as Hugging Face datasets stores them.

mod reader;
mod writer;

use arrow_ipc::{Message, root_as_message};

use crate::{Error, Result};

pub use reader::{decode, inspect};
pub use writer::{Writer, schema_of};

const END_OF_STREAM: [u8; 8] = [0xff, 0xff, 0xff, 0xff, 0, 0, 0, 0];

fn parsed(header: &[u8]) -> Result<Message<'_>> {
    root_as_message(header).map_err(|error| Error::Invalid(error.to_string()))
}
