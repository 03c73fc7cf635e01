//! Servers that are missing, wrong or dying, and clients that are wrong.

use std::{
    net::TcpListener,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
        mpsc,
    },
    thread,
    time::Duration,
};

use burn::{optim::SgdConfig, prelude::*, tensor::DType};
use burn_gnn::{
    prelude::*,
    remote::{self, RemoteError},
    train::TaskError,
};
use burn_gnn_kernels::{run, spec};
use burn_gnn_tests::values;

use super::servers::{Server, host};
use crate::training::devices::{distance, model, outputs_after, task};

#[test]
fn a_missing_server_is_an_error() {
    // The port stays ours, as the local end of a connection, and nothing listens on it.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let held = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let url = format!("ws://{}", held.local_addr().unwrap());
    let error = remote::connect(&host(&url)).unwrap_err();
    assert!(error.to_string().contains("is the server running?"), "{error}");
}

#[test]
fn a_silent_server_is_an_error() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("ws://{}", listener.local_addr().unwrap());
    let error = remote::connect(&host(&url)).unwrap_err();
    assert!(matches!(error, RemoteError::Silent), "{error}");
}

#[test]
fn a_server_without_the_kernels_is_told_on_connecting() {
    let server = Server::start("bare");
    let error = remote::connect(&host(&server.url)).unwrap_err();
    assert!(matches!(error, RemoteError::NoKernels), "{error}");
}

#[test]
fn a_server_refuses_wrong_indices_and_serves_on() {
    let server = Server::start("cpu");
    let words = |words: &[u32], device: &Device| {
        let data = TensorData::new(words.to_vec(), [words.len()]);
        Tensor::<1, Int>::from_data(data, (device, DType::U32))
    };
    let gather = |ids: &[u32]| {
        let device = server.device().without_autodiff();
        run(spec::Gather {
            x: Tensor::from_floats([[1.0], [2.0]], &device),
            ids: words(ids, &device),
            count: ids.len(),
            winners: None,
        })
    };
    assert!(gather(&[0, 2]).try_into_data().is_err());
    assert_eq!(values(gather(&[1, 0])), [2.0, 1.0]);

    let graph = Graph::from_edges(2, [(0, 1), (1, 1)], &Device::flex()).unwrap();
    let csr = graph.topology().adjacency(burn_gnn::graph::End::Target);
    let mut sound = Vec::new();
    let schedule = csr.append_scheduled(burn_gnn_graph::TASK_EDGES, &mut sound);
    let sum = |packed: &[u32]| {
        let device = server.device().without_autodiff();
        let adjacency = spec::Adjacency { shape: csr.shape(), schedule, words: words(packed, &device) };
        run(spec::Aggregate {
            messages: spec::Messages {
                adjacency,
                heads: 1,
                channels: 1,
                weights: None,
                order: None,
                skip_loops: false,
            },
            x: Tensor::from_floats([[1.0], [2.0]], &device),
            combine: spec::Combine::Sum,
            scales: None,
            epilogue: spec::Epilogue::NONE,
        })
    };
    // A column out of range, offsets that skip an edge or fall, and a task past the edges or the rows.
    for (at, word) in [(1, 2), (2, 1), (3, 3), (6, 9), (7, 2)] {
        let mut packed = sound.clone();
        packed[at] = word;
        assert!(sum(&packed).try_into_data().is_err(), "{packed:?}");
    }
    assert_eq!(values(sum(&sound)), [0.0, 3.0]);

    let log = server.into_log();
    assert!(log.contains("Gather received indices that are not below 2"), "{log}");
    assert_eq!(log.matches("not 2 edges from 2 nodes to 2").count(), 5, "{log}");
}

#[test]
fn a_server_that_dies_mid_epoch_is_an_error_and_training_resumes() {
    /// The manual's promise. It guards against a hang, and is far above what this takes.
    const STATED_TIME: Duration = Duration::from_secs(30);
    let (task, model) = (task(48).with_batch_size(4).with_epochs(3), model());
    let local = task.clone().with_devices([Device::flex(), Device::flex()]);
    let unbroken = outputs_after(&local, &model);
    for victim in 0..2 {
        let folder = tempfile::tempdir().unwrap();
        let task = task.clone().with_checkpoints(folder.path());
        let servers = Arc::new(Mutex::new([Server::start("cpu"), Server::start("cpu")]));
        let devices = || servers.lock().unwrap().each_ref().map(Server::device);

        let (batches, doomed, (sender, receiver)) = (AtomicUsize::new(0), servers.clone(), mpsc::channel());
        let killed = sender.clone();
        let dying = task.clone().with_devices(devices()).with_transform(move |batch| {
            // An epoch has twelve.
            if batches.fetch_add(1, Ordering::Relaxed) == 17 {
                doomed.lock().unwrap()[victim].kill();
                killed.send(None).unwrap();
            }
            batch
        });
        let first = model.clone();
        thread::spawn(move || sender.send(dying.fit(first, SgdConfig::new().init(), 0.2).err()).is_ok());
        assert!(receiver.recv().unwrap().is_none());
        let error = receiver.recv_timeout(STATED_TIME).unwrap().unwrap();
        assert!(matches!(error, TaskError::Device { .. }), "{error}");
        assert!(folder.path().join("model-1.bpk").exists());

        servers.lock().unwrap()[victim] = Server::start("cpu");
        // Another model, since only the checkpoint counts.
        let resumed = outputs_after(&task.with_devices(devices()), &crate::training::devices::model());
        assert!(distance(&resumed, &unbroken) < 1e-5);
    }
}

/// With two threads on the network, Burn's server can miss that a tensor is ready just as another server asks for it,
/// and both then wait for ever. That is too rare to provoke, so the threads are checked too.
#[test]
fn a_tensor_always_arrives_from_another_server() {
    let servers = [Server::start("cpu"), Server::start("cpu")];
    let devices = servers.each_ref().map(|server| server.device().without_autodiff());
    let (sender, arrivals) = mpsc::channel();
    thread::spawn(move || {
        let mut count = Tensor::<1>::zeros([1], &devices[0]);
        for device in devices.iter().cycle().skip(1) {
            count = (count + 1).to_device(device);
            if sender.send(values(count.clone())).is_err() {
                return;
            }
        }
    });
    for transfer in 1..=200 {
        assert_eq!(arrivals.recv_timeout(Duration::from_secs(30)), Ok(vec![f64::from(transfer)]));
    }
    #[cfg(target_os = "linux")]
    {
        let has_pool = |server: &Server| server.thread_names().iter().any(|name| name.starts_with("tokio"));
        assert!(has_pool(&Server::start("bare")) && !has_pool(&servers[0]));
    }
}

#[cfg(unix)]
#[test]
fn a_server_returns_when_it_is_asked_to_stop() {
    for signal in ["INT", "TERM"] {
        let server = Server::start("cpu");
        let _session = server.device();
        assert!(server.stop(signal).success(), "{signal}");
    }
}
