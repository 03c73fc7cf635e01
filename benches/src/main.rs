//! Time and peak memory of burn-gnn on the workloads of `peer/README.md` and `README.md`.

mod generator;
mod growth;
mod limits;
mod measure;
mod process;
mod real_graphs;
mod scoring;
mod stock;
mod workloads;

use std::{
    env,
    error::Error,
    path::PathBuf,
    process::{Command, ExitCode},
};

use burn_gnn_examples::DeviceName;
use clap::{Parser, ValueEnum};
use limits::Limits;
use measure::{Figures, measure};
use scoring::Scoring;
use serde::Serialize;
use workloads::{Setup, Variant, Work, Workload};

/// Held by a test that makes a model, since they all seed and draw from one generator.
#[cfg(test)]
static GENERATOR: std::sync::Mutex<()> = std::sync::Mutex::new(());

/// Time and peak memory of burn-gnn, each workload and variant in a fresh process.
#[derive(Parser)]
struct Args {
    /// The workloads; all if none is given
    #[arg(value_enum, value_name = "WORKLOAD")]
    workloads: Vec<Workload>,
    /// Where to run
    #[arg(long, value_enum, default_value_t = DeviceName::Cpu)]
    device: DeviceName,
    /// The number of CPU threads; one per core if not given
    #[arg(long)]
    threads: Option<std::num::NonZeroUsize>,
    /// The least number of timed steps
    #[arg(long, default_value_t = 5)]
    repeats: usize,
    /// The number of steps before the timed ones
    #[arg(long, default_value_t = 1)]
    warm_ups: usize,
    /// Run only this variant
    #[arg(long, value_enum)]
    variant: Option<Variant>,
    /// The memory limit of a CPU run
    #[arg(long, default_value_t = 12.0)]
    cap_gib: f64,
    /// A folder that holds web-NotreDame and FB15k-237; without it their workloads are skipped
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Measure the CPU's bandwidth, gather rate and multiply-add peak instead of any workload
    #[arg(long, conflicts_with_all = ["workloads", "device"])]
    limits: bool,
    /// Time the scoring of one new row against graphs of two sizes instead of any workload
    #[arg(long, conflicts_with_all = ["workloads", "limits"])]
    scoring: bool,
    /// Measure what ten times the input costs each reader and sampler instead of any workload; with TEXT, only the
    /// cases that have it in their name
    #[arg(long, value_name = "TEXT", num_args = 0..=1, default_missing_value = "")]
    #[arg(conflicts_with_all = ["workloads", "limits", "scoring", "device"])]
    growth: Option<String>,
    /// Print one JSON object per line
    #[arg(long)]
    json: bool,
    #[arg(long, value_enum, hide = true, requires = "child_variant")]
    child: Option<Workload>,
    #[arg(long, value_enum, hide = true)]
    child_variant: Option<Variant>,
}

#[derive(Serialize)]
struct Row {
    workload: String,
    variant: String,
    status: String,
    #[serde(flatten)]
    figures: Option<Figures>,
    #[serde(skip_serializing_if = "Option::is_none")]
    work: Option<Work>,
}

fn name(value: impl ValueEnum) -> String {
    value.to_possible_value().expect("no value is skipped").get_name().into()
}

fn child(args: &Args, workload: Workload, variant: Variant) -> Result<(), Box<dyn Error>> {
    if args.device == DeviceName::Cpu {
        process::cap_memory((args.cap_gib * f64::from(1 << 30)) as u64)?;
    }
    let setup = Setup { variant, device: args.device.open()?.autodiff(), shrink: 1, data: args.data.clone() };
    println!(
        "{}",
        serde_json::to_string(&measure(workload.build(&setup)?, &setup.device, [args.warm_ups, args.repeats])?)?
    );
    Ok(())
}

/// Why a workload cannot run, if its data is absent.
fn absence(args: &Args, workload: Workload) -> Option<String> {
    let dataset = workload.dataset()?;
    let Some(data) = &args.data else {
        return Some(format!("needs `--data DIR`, with {dataset} in DIR"));
    };
    (!data.join(dataset).is_dir()).then(|| format!("{} has no folder {dataset}", data.display()))
}

fn spawn(args: &Args, workload: Workload, variant: Variant) -> Result<Row, Box<dyn Error>> {
    let row = |status, figures, work| Row { workload: name(workload), variant: name(variant), status, figures, work };
    if variant == Variant::BurnStock && !workload.has_stock_variant() {
        return Ok(row("skipped: has no stock variant".into(), None, None));
    }
    if let Some(reason) = absence(args, workload) {
        return Ok(row(format!("skipped: {reason}"), None, None));
    }
    let done = Command::new(env::current_exe()?)
        .args(["--child", &name(workload), "--child-variant", &name(variant)])
        .args(env::args_os().skip(1))
        .output()?;
    let errors = String::from_utf8_lossy(&done.stderr);
    let (status, figures): (String, Option<Figures>) = if done.status.success() {
        let last = String::from_utf8_lossy(&done.stdout).lines().last().map(serde_json::from_str);
        ("ok".into(), last.transpose()?)
    } else if errors.contains("memory allocation of") {
        ("over cap".into(), None)
    } else {
        eprint!("{errors}");
        (format!("FAILED: {}", done.status), None)
    };
    let work = figures.is_some().then(|| workload.least_work(args.data.as_deref()));
    Ok(row(status, figures, work.transpose()?.flatten()))
}

fn print_line([workload, variant, min, median, cpu, peak, checksum, status]: [&str; 8]) {
    println!("{workload:14}{variant:11}{min:>10} {median:>10} {cpu:>10} {peak:>10}  {checksum:17}{status}");
}

fn print_row(row: &Row) {
    let cell = |pick: fn(&Figures) -> f64| {
        row.figures.as_ref().map(pick).map_or("-".into(), |value| {
            let digits = if value < 1.0 { 3 } else { 1 };
            format!("{value:.digits$}")
        })
    };
    let cells = [cell(|f| f.min_ms), cell(|f| f.median_ms), cell(|f| f.cpu_ms), cell(|f| f.peak_mib)];
    let checksum = row.figures.as_ref().map_or("-", |figures| &figures.checksum);
    print_line([&row.workload, &row.variant, &cells[0], &cells[1], &cells[2], &cells[3], checksum, &row.status]);
}

fn show(args: &Args, figures: &(impl Serialize + std::fmt::Display)) -> Result<(), Box<dyn Error>> {
    if args.json {
        println!("{}", serde_json::to_string(figures)?);
    } else {
        println!("{figures}");
    }
    Ok(())
}

fn run(args: &Args) -> Result<(), Box<dyn Error>> {
    rayon::ThreadPoolBuilder::new()
        .num_threads(args.threads.map_or(0, Into::into))
        .build_global()?;
    if args.limits {
        return show(args, &Limits::measure());
    }
    if args.scoring {
        return Scoring::measure(&args.device.open()?)?.iter().try_for_each(|scoring| show(args, scoring));
    }
    if let Some(text) = &args.growth {
        return growth::Growth::matching(text).try_for_each(|growth| show(args, &growth?));
    }
    if let Some((workload, variant)) = args.child.zip(args.child_variant) {
        return child(args, workload, variant);
    }
    args.device.open()?;
    if !args.json {
        print_line(["workload", "variant", "min_ms", "median_ms", "cpu_ms", "peak_mib", "checksum", "status"]);
    }
    let workloads = if args.workloads.is_empty() { Workload::value_variants() } else { &args.workloads };
    let variants = if args.variant.is_some() { args.variant.as_slice() } else { Variant::value_variants() };
    let mut failures = 0;
    for &workload in workloads {
        for &variant in variants {
            let row = spawn(args, workload, variant)?;
            failures += usize::from(row.status.starts_with("FAILED"));
            if args.json { println!("{}", serde_json::to_string(&row)?) } else { print_row(&row) }
        }
    }
    if failures > 0 { Err(format!("{failures} runs failed").into()) } else { Ok(()) }
}

fn main() -> ExitCode {
    if let Err(error) = run(&Args::parse()) {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
