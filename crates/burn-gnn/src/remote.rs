//! Devices on other machines, through Burn's remote backend. Needs the feature `remote`.
//!
//! ```no_run
//! use std::net::TcpListener;
//!
//! use burn::{prelude::*, remote::RemoteHost, server::WebSocketTransport};
//! use burn_gnn::remote;
//!
//! // The server. Burn's `WebSocketTransport::new` would listen on every address.
//! let listener = TcpListener::bind("127.0.0.1:3000")?;
//! remote::server([Device::flex()]).serve(WebSocketTransport::from_listener(listener))?;
//!
//! // The client, in another process.
//! let devices = remote::connect(&RemoteHost::websocket("ws://127.0.0.1:3000"))?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::{sync::mpsc, thread, time::Duration};

use burn::{
    prelude::*,
    remote::{ConnectError, RemoteHost},
    server::RemoteServer,
    tensor::StreamId,
};
use burn_gnn_kernels::{run, spec::Gram, with_kernels};

/// Burn tries a missing server for 16 seconds, and waits for a silent one for ever.
const CONNECT_TIME: Duration = Duration::from_secs(30);

/// Why a server cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RemoteError {
    /// It is missing, or it refused.
    #[error(transparent)]
    Connect(#[from] ConnectError),
    /// Something is at its address, and says nothing.
    #[error("the server did not answer within {} seconds", CONNECT_TIME.as_secs())]
    Silent,
    /// It did not run a kernel.
    #[error(
        "the server does not run the kernels of burn-gnn {}; start it with `burn_gnn::remote::server` of \
         that version. If it has failed before, restart this process too",
        env!("CARGO_PKG_VERSION")
    )]
    NoKernels,
}

/// A server for these devices that runs burn-gnn's kernels beside Burn's operations.
///
/// It checks the shapes and indices of each kernel. One that is wrong ends that client's session,
/// and the server logs why.
///
/// # Panics
///
/// If the feature of the devices' backend is not enabled on burn-gnn.
pub fn server(devices: impl IntoIterator<Item = Device>) -> RemoteServer {
    let devices = Vec::from_iter(devices);
    let server = RemoteServer::new(devices.clone());
    devices.iter().take(1).fold(server, with_kernels)
}

/// A server's devices, once each has run a kernel. It returns within 30 seconds.
pub fn connect(host: &RemoteHost) -> Result<Vec<Device>, RemoteError> {
    let (host, stream, (sender, receiver)) = (host.clone(), StreamId::current(), mpsc::channel());
    thread::spawn(move || sender.send(stream.executes(|| probed(&host))).is_ok());
    match receiver.recv_timeout(CONNECT_TIME) {
        Ok(outcome) => outcome,
        Err(mpsc::RecvTimeoutError::Timeout) => Err(RemoteError::Silent),
        // Burn panics on some uses of a session that has ended.
        Err(mpsc::RecvTimeoutError::Disconnected) => Err(RemoteError::NoKernels),
    }
}

fn probed(host: &RemoteHost) -> Result<Vec<Device>, RemoteError> {
    let devices = Vec::from_iter(host.devices()?);
    for device in &devices {
        let sum = run(Gram::column_sums(Tensor::ones([1, 1], device)));
        sum.try_into_data().map_err(|_| RemoteError::NoKernels)?;
    }
    Ok(devices)
}
