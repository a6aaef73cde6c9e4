//! Arrow IPC: files (Feather 2), and streams as Hugging Face datasets stores them.

mod reader;
mod writer;

pub use reader::{decode, inspect};
pub use writer::{schema_of, writer};
