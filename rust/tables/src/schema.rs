//! Describes fields, and finds their dictionaries.

use arrow_schema::{DataType, Field};

use crate::{Categories, Error, Result};

/// A field's type, without what has no bearing on its values, such as the width of offsets.
pub fn describe(field: &Field) -> Result<String> {
    let mut text = describe_type(field.data_type(), field.name())?;
    if field.dict_is_ordered() == Some(true) {
        text += " ordered";
    }
    Ok(if field.is_nullable() { text } else { text + " not null" })
}

fn describe_type(data_type: &DataType, name: &str) -> Result<String> {
    use DataType::*;
    Ok(match data_type {
        Utf8 | LargeUtf8 | Utf8View => "string".into(),
        Binary | LargeBinary | BinaryView => "binary".into(),
        Dictionary(_, values) if !values.is_nested() => describe_type(values, name)?,
        List(item) | LargeList(item) => format!("list<{}>", describe(item)?),
        FixedSizeList(item, size) => format!("list<{}>[{size}]", describe(item)?),
        Map(entries, _) => {
            let types = children(entries).into_iter().map(describe).collect::<Result<Vec<_>>>()?;
            format!("map<{}>", types.join(", "))
        }
        Struct(fields) => {
            let named = fields.iter().map(|f| Ok(format!("{}: {}", f.name(), describe(f)?)));
            format!("struct<{}>", named.collect::<Result<Vec<_>>>()?.join(", "))
        }
        Null | Boolean | FixedSizeBinary(_) => data_type.to_string(),
        _ if data_type.is_primitive() => data_type.to_string(),
        _ => {
            let reason = format!("field {name} has the type {data_type}, which is not supported");
            return Err(Error::Refused(reason));
        }
    })
}

pub fn children(field: &Field) -> Vec<&Field> {
    use DataType::*;
    match field.data_type() {
        List(child) | LargeList(child) | FixedSizeList(child, _) | Map(child, _) => vec![child],
        Struct(fields) => fields.iter().map(|field| &**field).collect(),
        _ => Vec::new(),
    }
}

/// The dictionaries in `field`, depth first, and so far without values.
pub fn dictionaries(field: &Field) -> Vec<Categories> {
    let DataType::Dictionary(index, _) = field.data_type() else {
        return children(field).into_iter().flat_map(dictionaries).collect();
    };
    let bits = 8 * index.primitive_width().unwrap_or(0) - usize::from(index.is_signed_integer());
    vec![Categories {
        field: field.name().clone(),
        ordered: field.dict_is_ordered() == Some(true),
        capacity: 1 << bits.min(32),
        values: Vec::new(),
    }]
}

impl Categories {
    /// Whether the dictionary may grow to `count` values.
    pub(crate) fn admit(&self, count: usize) -> Result<()> {
        let Self { field, capacity, .. } = self;
        let reason = if self.ordered && count > self.values.len() {
            format!("the ordered categories of field {field} differ from one row group to another")
        } else if count as u64 > *capacity {
            format!(
                "field {field} has more than the {capacity} categories that its index type can \
                 number; give it a wider one"
            )
        } else {
            return Ok(());
        };
        Err(Error::Refused(reason))
    }
}
