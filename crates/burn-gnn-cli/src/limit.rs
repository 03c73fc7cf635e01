//! The flag that sets a memory limit.

/// The flag that sets a memory limit.
#[derive(Debug, clap::Args)]
pub struct LimitFlag {
    /// Keep the memory of the process within this size, such as 2GiB or 500MB. A number without a unit is in bytes.
    /// Only for the CPU
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| parse_size::parse_size(text))]
    pub memory_limit: Option<u64>,
}
