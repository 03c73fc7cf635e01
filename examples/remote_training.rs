//! Trains over several server processes, and compares the result with the same run on this machine.
//!
//! ```sh
//! cargo build --release --example remote_training --features remote
//! target/release/examples/remote_training serve --listen 127.0.0.1:3000 &
//! target/release/examples/remote_training serve --listen 127.0.0.1:3001 &
//! target/release/examples/remote_training train ws://127.0.0.1:3000 ws://127.0.0.1:3001 --compare
//! ```

use std::{
    net::{SocketAddr, TcpListener},
    path::PathBuf,
    process::ExitCode,
};

use burn::{prelude::*, remote::RemoteHost, server::WebSocketTransport};
use burn_gnn::{data::generate_communities, prelude::*, remote};
use burn_gnn_examples::{DeviceName, Failure, Report, exit_code};
use clap::Parser;

/// Trains GraphSAGE on the devices of several servers.
#[derive(Parser)]
pub enum Args {
    /// Run a server for one device, until it is interrupted
    Serve(Serve),
    /// Train on servers that are already running
    Train(Train),
}

/// The flags of a server.
#[derive(clap::Args)]
pub struct Serve {
    /// The address to listen on. Port 0 picks a free port. Traffic is not encrypted and clients are not authenticated,
    /// so use an address other than loopback only on a network that you trust
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:3000")]
    listen: SocketAddr,
    /// The device to serve
    #[arg(long, value_enum, default_value_t = DeviceName::Cpu)]
    device: DeviceName,
}

/// The flags of a client.
#[derive(clap::Args)]
pub struct Train {
    /// The URLs of the servers, such as ws://127.0.0.1:3000. The servers must also be able to reach each other at these
    /// addresses
    #[arg(required = true, value_name = "URL")]
    servers: Vec<String>,
    /// The number of nodes of the generated graph
    #[arg(long, default_value_t = 2000)]
    nodes: usize,
    /// The number of training epochs
    #[arg(long, default_value_t = 10)]
    epochs: usize,
    /// The random seed for the graph, weight initialisation and sampling
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Save a checkpoint in this folder after each epoch, and resume from it if there is one
    #[arg(long, value_name = "FOLDER")]
    checkpoints: Option<PathBuf>,
    /// Also train locally on the same number of CPU devices, and report the largest difference between the two models'
    /// outputs
    #[arg(long)]
    compare: bool,
    /// Print the results as one JSON object
    #[arg(long)]
    json: bool,
}

/// Prints the server's address, and then serves until it is interrupted.
pub fn serve(args: &Serve) -> Result<(), Failure> {
    let listener =
        TcpListener::bind(args.listen).map_err(|error| format!("cannot listen on {}: {error}", args.listen))?;
    let server = remote::server([args.device.open()?]);
    println!("serving at ws://{}", listener.local_addr()?);
    Ok(server.serve(WebSocketTransport::from_listener(listener))?)
}

/// Trains on the servers, and reports the accuracy of the best model.
pub fn train(args: &Train) -> Result<Report, Failure> {
    let mut devices = Vec::new();
    for url in &args.servers {
        let found = remote::connect(&RemoteHost::websocket(url));
        devices.extend(found.map_err(|error| format!("{url}: {error}"))?);
    }
    let (dataset, here) = (generate_communities(args.nodes, args.seed)?, Device::flex());
    here.seed(args.seed);
    // There is no dropout, since each server would draw its own masks.
    let model = StackConfig::new(dataset.input_width(), 32, 2)
        .with_d_output(Some(dataset.labels().num_outputs()))
        .init_sage(&here.clone().autodiff())
        .valid();
    let local = NodeTask::new(dataset, &here)
        .with_neighbors(Neighbors::new([10, 5]))
        .with_batch_size(32)
        .with_metric(Metric::Loss)
        .with_epochs(args.epochs)
        .with_seed(args.seed)
        .with_devices(vec![here; devices.len()]);
    let fit = |task: &NodeTask| task.fit(model.clone(), FusedAdamConfig::new().init(), 0.01);

    let task = local.clone().with_devices(devices);
    let task = args.checkpoints.iter().fold(task, NodeTask::with_checkpoints);
    let trained = fit(&task)?;
    let report = Report::of(&[Metric::Accuracy], |split| task.evaluate(&trained, split))?;
    if !args.compare {
        return Ok(report);
    }
    let found = task.predict(&trained)?.to_floats();
    let expected = local.predict(&fit(&local)?)?.to_floats();
    let differences = found.iter().zip(&*expected).map(|(a, b)| (a - b).abs());
    Ok(report.with("difference_from_local", differences.fold(0.0, f32::max).into()))
}

fn main() -> ExitCode {
    exit_code(match Args::parse() {
        Args::Serve(args) => serve(&args),
        Args::Train(args) => train(&args).map(|report| report.print(args.json)),
    })
}
