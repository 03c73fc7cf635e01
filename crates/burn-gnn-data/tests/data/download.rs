//! Downloads, from a server on the loopback interface.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    path::Path,
    thread,
};

use burn_gnn_data::Download;
use sha2::{Digest, Sha256};

use crate::{arrays::npz, gzip};

const EDGES: &[u8] = b"1 2\n";

fn checksum() -> String {
    format!("{:x}", Sha256::digest(EDGES))
}

/// Answers one request with each `(status, claimed length, body)`, and returns the paths that were asked for.
fn serve(answers: Vec<(u16, usize, Vec<u8>)>) -> (String, thread::JoinHandle<Vec<String>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let base = format!("http://{}", listener.local_addr().unwrap());
    let answer = move |(status, length, body): (u16, usize, Vec<u8>)| {
        let (mut stream, _) = listener.accept().unwrap();
        let request: Vec<String> = BufReader::new(&stream)
            .lines()
            .map(Result::unwrap)
            .take_while(|line| !line.is_empty())
            .collect();
        write!(stream, "HTTP/1.1 {status} X\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n").unwrap();
        _ = stream.write_all(&body);
        request[0].split(' ').nth(1).unwrap().into()
    };
    (base, thread::spawn(move || answers.into_iter().map(answer).collect()))
}

fn whole(body: Vec<u8>) -> (u16, usize, Vec<u8>) {
    (200, body.len(), body)
}

fn entries(folder: &Path) -> Vec<String> {
    let mut names: Vec<String> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

#[test]
fn files_and_archives_arrive_once() {
    let mut tar = tar::Builder::new(Vec::new());
    let mut header = tar::Header::new_gnu();
    header.set_size(EDGES.len() as u64);
    tar.append_data(&mut header, "top/raw/c.txt", EDGES).unwrap();
    let zip = npz(&[("top/b", EDGES.into()), ("../../outside", EDGES.into())]);
    let (base, server) = serve([gzip(EDGES), zip, gzip(&tar.into_inner().unwrap())].map(whole).into());
    let cache = tempfile::tempdir().unwrap();
    let files = [("a.txt.gz", "a.txt.gz"), ("b.zip", "b.npy"), ("c.tgz", "raw/c.txt")];
    let download = files
        .iter()
        .fold(Download::new("tiny").with_cache(cache.path()), |download, (url, file)| {
            download.with_file(format!("{base}/{url}"), *file, checksum())
        });
    let folder = download.fetch().unwrap();
    assert_eq!(server.join().unwrap(), ["/a.txt.gz", "/b.zip", "/c.tgz"]);
    assert_eq!(
        (entries(cache.path()), entries(&folder)),
        (vec!["tiny".into()], ["a.txt.gz", "b.npy", "raw"].map(String::from).into())
    );
    assert_eq!(fs::read(folder.join("raw/c.txt")).unwrap(), EDGES);
    // The server is gone.
    assert_eq!(download.fetch().unwrap(), folder);
}

#[test]
fn a_failed_download_leaves_nothing() {
    let (base, server) =
        serve(vec![whole(b"1 3\n".into()), (200, 100, EDGES.into()), (404, 0, Vec::new()), whole(EDGES.into())]);
    let cache = tempfile::tempdir().unwrap();
    let download =
        Download::new("tiny")
            .with_cache(cache.path())
            .with_file(format!("{base}/a.txt"), "a.txt", checksum());
    for expected in ["the checksum of a.txt is", "", "404"] {
        let error = download.fetch().unwrap_err().to_string();
        assert!(error.starts_with(&format!("cannot download {base}/a.txt: ")) && error.contains(expected), "{error}");
        assert!(entries(cache.path()).is_empty());
    }
    assert_eq!(fs::read(download.fetch().unwrap().join("a.txt")).unwrap(), EDGES);
    server.join().unwrap();
}

#[test]
fn named_sets_are_checked_on_a_mirror_too() {
    let (base, server) = serve(vec![whole(gzip(EDGES))]);
    let cache = tempfile::tempdir().unwrap();
    let error = Download::named("Wiki-Vote")
        .unwrap()
        .with_mirror(&base)
        .with_cache(cache.path())
        .fetch()
        .unwrap_err();
    assert!(error.to_string().contains("not d2afbedf2621"), "{error}");
    assert_eq!(server.join().unwrap(), ["/wiki-vote/wiki-Vote.txt.gz"]);
    assert!(Download::named("coar").unwrap_err().to_string().contains("\"cora\""));
    assert!(
        Download::new("../up")
            .with_cache(cache.path())
            .fetch()
            .unwrap_err()
            .to_string()
            .contains("not a path within the cache")
    );
}

#[test]
fn an_archive_is_unpacked_whatever_query_its_address_has() {
    let (base, server) = serve(vec![whole(npz(&[("b", EDGES.into())]))]);
    let cache = tempfile::tempdir().unwrap();
    let download = Download::new("tiny").with_cache(cache.path()).with_file(
        format!("{base}/a.ZIP?download=1"),
        "b.npy",
        checksum(),
    );
    assert_eq!(fs::read(download.fetch().unwrap().join("b.npy")).unwrap(), EDGES);
    assert_eq!(server.join().unwrap(), ["/a.ZIP?download=1"]);
}

#[test]
fn a_body_that_stalls_is_given_up() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/a.txt", listener.local_addr().unwrap());
    let server = thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
        write!(stream, "HTTP/1.1 200 X\r\nContent-Length: 100\r\n\r\n1 2").unwrap();
        // The connection stays open until the thread is joined.
        stream
    });
    let cache = tempfile::tempdir().unwrap();
    let download = Download::new("tiny").with_cache(cache.path()).with_file(url, "a.txt", checksum());
    let error = download.with_timeout(std::time::Duration::from_secs(1)).fetch().unwrap_err();
    assert!(error.to_string().contains("timeout"), "{error}");
    server.join().unwrap();
}
