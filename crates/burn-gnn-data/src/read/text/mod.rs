//! Tables in text, as people save them.

mod column;
mod header;
mod layout;
mod numbers;
mod parts;
mod records;
mod survey;
mod table;
mod times;
mod top;

pub use column::Column;
pub use layout::{Expected, plain_name};
pub use numbers::{DecimalMark, is_missing, is_missing_number, is_number};
pub use parts::{head, in_parts, survey};
pub use records::{Comments, Records, is_spreadsheet_error};
pub use table::{Table, TableOptions};
pub use times::{is_date, parse_time};
