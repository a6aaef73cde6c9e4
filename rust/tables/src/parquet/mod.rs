//! Parquet. Values are moved as they are stored, without their logical types, and written under the
//! very schema and metadata that they came with. So no type is lost or rounded on the way.

mod categorical;
mod pages;
mod physical;
mod reader;
mod sizes;
mod writer;

pub use reader::{decode, inspect, schemas};
pub use writer::{MOST_WRITTEN_AT_ONCE, Writer};
