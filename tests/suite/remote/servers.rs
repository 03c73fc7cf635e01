//! Servers in processes of their own, on the loopback.

use std::{
    env,
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    process::{Child, ChildStdout, Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

use burn::{
    prelude::*,
    remote::RemoteHost,
    server::{RemoteServer, WebSocketTransport},
};
use burn_gnn::remote;
use clap::Parser;

use super::example;

const KIND: &str = "BURN_GNN_TEST_SERVER";

/// What `Server::start` runs.
#[test]
#[ignore = "it serves until it is killed"]
fn process() {
    let Ok(kind) = env::var(KIND) else { return };
    // It must not outlive the test that started it.
    thread::spawn(|| {
        _ = io::stdin().read(&mut [0]);
        std::process::exit(0);
    });
    if kind == "bare" {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        println!("serving at ws://{}", listener.local_addr().unwrap());
        let transport = WebSocketTransport::from_listener(listener);
        return RemoteServer::new([Device::flex()]).serve(transport).unwrap();
    }
    let line = ["example", "serve", "--listen", "127.0.0.1:0", "--device", &kind];
    let example::Args::Serve(args) = example::Args::parse_from(line) else { unreachable!() };
    example::serve(&args).unwrap();
}

pub struct Server {
    process: Child,
    log: BufReader<ChildStdout>,
    pub url: String,
}

impl Server {
    /// `kind` is a `--device`, or `bare` for a server without our kernels.
    pub fn start(kind: &str) -> Self {
        let mut process = Command::new(env::current_exe().unwrap())
            .args(["--ignored", "--exact", "--nocapture", "remote::servers::process"])
            .env(KIND, kind)
            .env("RUST_LOG", "error")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut log = BufReader::new(process.stdout.take().unwrap());
        let mut lines = log.by_ref().lines().map(Result::unwrap);
        let url = lines.find_map(|line| Some(line.split_once("serving at ")?.1.to_string()));
        Self { process, log, url: url.expect("the server starts") }
    }

    pub fn device(&self) -> Device {
        connect(&self.url)
    }

    /// The names of the process's threads, once it answers.
    #[cfg(target_os = "linux")]
    pub fn thread_names(&self) -> Vec<String> {
        host(&self.url).devices().unwrap();
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.process.id())).unwrap();
        threads
            .filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("comm")).ok())
            .collect()
    }

    /// Sends a signal by its name, and waits for the process to end.
    #[cfg(unix)]
    pub fn stop(mut self, signal: &str) -> std::process::ExitStatus {
        let line = format!("kill -{signal} {}", self.process.id());
        assert!(Command::new("sh").args(["-c", &line]).status().unwrap().success());
        // `wait` would close the pipe, which ends the process by itself.
        let _input = self.process.stdin.take();
        self.process.wait().unwrap()
    }

    pub fn kill(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }

    pub fn into_log(mut self) -> String {
        self.kill();
        io::read_to_string(&mut self.log).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A session of its own, even where a port was used before.
pub fn host(url: &str) -> RemoteHost {
    static SESSIONS: AtomicUsize = AtomicUsize::new(0);
    let number = SESSIONS.fetch_add(1, Ordering::Relaxed);
    RemoteHost::websocket(url).with_credential(number.to_string())
}

pub fn connect(url: &str) -> Device {
    remote::connect(&host(url)).unwrap().remove(0).autodiff()
}

/// A device whose traffic to the server is counted.
pub fn metered(server: &Server) -> (Device, Arc<AtomicUsize>) {
    let (listener, sent) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<AtomicUsize>::default());
    let (url, counted) = (format!("ws://{}", listener.local_addr().unwrap()), sent.clone());
    let mut to_server = TcpStream::connect(&server.url["ws://".len()..]).unwrap();
    thread::spawn(move || {
        let mut client = listener.accept().unwrap().0;
        let mut back = (to_server.try_clone().unwrap(), client.try_clone().unwrap());
        thread::spawn(move || io::copy(&mut back.0, &mut back.1));
        let mut bytes = vec![0; 1 << 16];
        while let Ok(len @ 1..) = client.read(&mut bytes) {
            counted.fetch_add(len, Ordering::Relaxed);
            _ = to_server.write_all(&bytes[..len]);
        }
    });
    (connect(&url), sent)
}
