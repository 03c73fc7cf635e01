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

use std::{io, sync::mpsc, thread, time::Duration};

use burn::{
    prelude::*,
    remote::{ConnectError, RemoteHost},
    server::{RemoteServer, ServeError, ServerLogging, Transport},
    tensor::StreamId,
};
use burn_gnn_kernels::{run, spec::Gram, with_kernels};
use tokio::signal;

/// The timeout of `connect`. Burn retries an unreachable server for 16 seconds, but would wait for ever for one that
/// accepts the connection and does not answer.
const CONNECT_TIME: Duration = Duration::from_secs(30);

/// The reason why [`connect`] could not use a server.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RemoteError {
    /// The server could not be reached, or it refused the connection.
    #[error(transparent)]
    Connect(#[from] ConnectError),
    /// Something listens at the server's address, but it did not answer within 30 seconds.
    #[error("the server did not answer within {} seconds", CONNECT_TIME.as_secs())]
    Silent,
    /// The server answered, but failed to run a burn-gnn kernel.
    #[error(
        "the server does not run the kernels of burn-gnn {}; start it with `burn_gnn::remote::server` from \
         that version. If an earlier attempt to use this server failed, restart this process too",
        env!("CARGO_PKG_VERSION")
    )]
    NoKernels,
}

/// Creates a server for the given devices, which runs burn-gnn's kernels as well as Burn's own operations.
///
/// The server validates the shapes and indices of every kernel launch. An invalid launch ends that client's session,
/// and the server logs the reason.
///
/// # Panics
///
/// If burn-gnn was built without the Cargo feature for the devices' backend.
pub fn server(devices: impl IntoIterator<Item = Device>) -> Server {
    let devices = Vec::from_iter(devices);
    let server = RemoteServer::new(devices.clone());
    Server(devices.iter().take(1).fold(server, with_kernels))
}

/// Lends this machine's devices to remote clients. Create one with [`server`].
#[derive(Clone)]
pub struct Server(RemoteServer);

impl Server {
    /// Changes the settings of Burn's server, as in `with_settings(|server| server.with_authorizer(tokens))`.
    #[must_use]
    pub fn with_settings(self, change: impl FnOnce(RemoteServer) -> RemoteServer) -> Self {
        Self(change(self.0))
    }

    /// Serves until the process receives Ctrl+C or `SIGTERM`, and logs at the level that `RUST_LOG` sets. Each client's
    /// session computes on threads of its own.
    pub fn serve(&self, transport: impl Into<Transport>) -> Result<(), ServeError> {
        ServerLogging::install();
        let serving = self.0.serve_async(transport.into());
        let until_stopped = async {
            tokio::select! {
                served = serving => served,
                stopped = stop_signal() => stopped.map_err(|source| ServeError::SignalHandler { source }),
            }
        };
        // Asked by another server for a tensor, Burn 0.22 looks whether it is ready, and only then starts to wait for
        // the signal. If a second thread sent the signal in between, training would hang, so the network gets only one.
        // It is a new thread, because the caller's may already run asynchronous code.
        let network = thread::spawn(|| {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime
                .map_err(|source| ServeError::Transport { source: source.into() })?
                .block_on(until_stopped)
        });
        network.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

async fn stop_signal() -> io::Result<()> {
    #[cfg(unix)]
    {
        let mut termination = signal::unix::signal(signal::unix::SignalKind::terminate())?;
        tokio::select! {
            interrupted = signal::ctrl_c() => interrupted,
            _ = termination.recv() => Ok(()),
        }
    }
    #[cfg(not(unix))]
    signal::ctrl_c().await
}

/// Connects to a server and returns its devices, after checking that each of them can run a burn-gnn kernel.
///
/// The call returns within 30 seconds, even if the server does not answer.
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
