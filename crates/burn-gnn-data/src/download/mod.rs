//! Data sets by name, fetched into a cache.

use std::{
    fs::{self, File},
    io::{self, Read, Seek},
    path::{Component, Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use indicatif::{ProgressBar, ProgressStyle};
use sha2::{Digest, Sha256};
use ureq::tls::{RootCerts, TlsConfig};

use crate::{
    DataError,
    error::{ensure, listed, quoted},
    file::unpacked,
    limits::MAX_FILE_BYTES,
};

/// The known data sets. Each row has a name, a URL, a file name and a checksum.
const CATALOG: &str = include_str!("catalog.tsv");

/// Downloads a data set into a cache folder, unless it is already there. Requires the Cargo feature `download`.
///
/// The data set's folder appears only once all its files are complete and their checksums match. TLS certificates are
/// checked against the system's root certificates.
///
/// ```no_run
/// let folder = burn_gnn_data::Download::named("cora")?.fetch()?;
/// let dataset = burn_gnn_data::read_planetoid(folder)?;
/// # Ok::<(), burn_gnn_data::DataError>(())
/// ```
#[derive(Debug, Clone)]
pub struct Download {
    name: String,
    files: Vec<Wanted>,
    cache: Option<PathBuf>,
    mirror: Option<String>,
    shows_progress: bool,
    timeout: Duration,
}

#[derive(Debug, Clone)]
struct Wanted {
    url: String,
    file: String,
    sha256: String,
}

impl Download {
    /// Returns the names of the data sets that [`named`](Self::named) accepts.
    pub fn names() -> Vec<&'static str> {
        let mut names: Vec<_> = catalog().map(|[name, ..]| name).collect();
        names.dedup();
        names
    }

    /// Selects a public data set by its name, in any letter case. Returns an error if the name is not one of
    /// [`names`](Self::names).
    pub fn named(name: &str) -> Result<Self, DataError> {
        let rows = catalog().filter(|[own, ..]| own.eq_ignore_ascii_case(name));
        let download = rows.fold(Self::new(name.to_lowercase()), |download, [_, url, file, sha256]| {
            download.with_file(url, file, sha256)
        });
        ensure!(
            !download.files.is_empty(),
            DataError::Invalid,
            "no data set is named {}; there are {}",
            quoted(name),
            listed(Self::names())
        );
        Ok(download)
    }

    /// Creates a download for your own data set, whose files you add with [`with_file`](Self::with_file). `name` is the
    /// name of its folder in the cache.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            files: Vec::new(),
            cache: None,
            mirror: None,
            shows_progress: true,
            timeout: Duration::from_secs(30),
        }
    }

    /// Adds a file to download from `url` and save as `file`. `sha256` is the checksum of its contents, after
    /// decompression if the file is compressed with gzip.
    ///
    /// If the URL ends in `.zip`, `.tgz` or `.tar.gz`, ignoring any query string, it is read as an archive, and the
    /// member whose path ends in `file` is extracted.
    #[must_use]
    pub fn with_file(mut self, url: impl Into<String>, file: impl Into<String>, sha256: impl Into<String>) -> Self {
        self.files.push(Wanted { url: url.into(), file: file.into(), sha256: sha256.into() });
        self
    }

    /// Sets the cache folder. The default is `$BURN_GNN_CACHE`, or else `burn-gnn/datasets` in the user's cache folder.
    #[must_use]
    pub fn with_cache(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache: Some(folder.into()), ..self }
    }

    /// Downloads from a mirror instead of the original URLs. Each file is fetched from
    /// `<base>/<data set name>/<last segment of the original URL>`.
    #[must_use]
    pub fn with_mirror(self, base: impl Into<String>) -> Self {
        Self { mirror: Some(base.into()), ..self }
    }

    /// Sets whether a progress bar is shown on a terminal. The default is true.
    #[must_use]
    pub fn with_progress(self, shows_progress: bool) -> Self {
        Self { shows_progress, ..self }
    }

    /// Sets how long the server may stay silent before the download fails. The default is 30 seconds. The total time of
    /// a download is not limited.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Downloads the data set if it is not in the cache, and returns its folder.
    pub fn fetch(&self) -> Result<PathBuf, DataError> {
        for path in self.files.iter().map(|wanted| &wanted.file).chain([&self.name]) {
            let stays_inside =
                !path.is_empty() && Path::new(path).components().all(|part| matches!(part, Component::Normal(_)));
            ensure!(stays_inside, DataError::Invalid, "{} is not a path within the cache", quoted(path));
        }
        let cache = self
            .cache
            .clone()
            .or_else(|| Some(std::env::var_os("BURN_GNN_CACHE")?.into()))
            .or_else(|| Some(dirs::cache_dir()?.join("burn-gnn/datasets")));
        let cache = cache.ok_or_else(|| DataError::Invalid("there is no cache folder; set BURN_GNN_CACHE".into()))?;
        let folder = cache.join(&self.name);
        let is_cached = || folder.is_dir() && self.files.iter().all(|wanted| folder.join(&wanted.file).is_file());
        if is_cached() {
            return Ok(folder);
        }
        ensure!(
            !folder.exists(),
            DataError::Invalid,
            "{} lacks some of its files; remove it to download it again",
            folder.display()
        );
        let draft = fs::create_dir_all(&cache)
            .and_then(|()| tempfile::tempdir_in(&cache))
            .map_err(DataError::write(&cache))?;
        let contents = draft.path().join("contents");
        for group in self.files.chunk_by(|a, b| a.url == b.url) {
            let url = match &self.mirror {
                Some(base) => format!(
                    "{}/{}/{}",
                    base.trim_end_matches('/'),
                    self.name,
                    without_query(&group[0].url).rsplit('/').next().unwrap_or_default()
                ),
                None => group[0].url.clone(),
            };
            let fetched = self
                .get(&url, draft.path())
                .and_then(|file| place(file, &without_query(&url).to_lowercase(), group, &contents));
            fetched.map_err(|cause| DataError::Download { url, cause: cause.to_string() })?;
        }
        match fs::rename(&contents, &folder) {
            // Another process may have been faster.
            Err(cause) if !is_cached() => Err(DataError::write(&folder)(cause)),
            _ => Ok(folder),
        }
    }

    fn get(&self, url: &str, scratch: &Path) -> io::Result<File> {
        #[allow(deprecated, reason = "the other provider is a long C build")]
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
            .build();
        let soon = Some(self.timeout);
        let agent = ureq::Agent::config_builder()
            .tls_config(tls)
            .timeout_connect(soon)
            .timeout_recv_response(soon)
            .timeout_per_read(soon)
            .build()
            .new_agent();
        let body = agent.get(url).call().map_err(io::Error::other)?.into_body();
        let bar = if self.shows_progress { ProgressBar::no_length() } else { ProgressBar::hidden() };
        bar.set_style(
            ProgressStyle::with_template("{bytes}/{total_bytes} {bar:16} {wide_msg}").expect("the template is valid"),
        );
        bar.set_message(url.to_string());
        if let Some(length) = body.content_length() {
            bar.set_length(length);
        }
        let mut file = tempfile::tempfile_in(scratch)?;
        copy_within_limit(bar.wrap_read(body.into_reader()), &mut file)?;
        bar.finish_and_clear();
        file.rewind()?;
        Ok(file)
    }
}

fn without_query(url: &str) -> &str {
    url.split(['?', '#']).next().unwrap_or(url)
}

fn catalog() -> impl Iterator<Item = [&'static str; 4]> {
    CATALOG
        .lines()
        .map(|line| Vec::from_iter(line.split('\t')).try_into().expect("the catalogue has four columns"))
}

/// Writes the wanted files and verifies their checksums. The paths come from `group`, and never from an archive.
fn place(fetched: File, url: &str, group: &[Wanted], folder: &Path) -> io::Result<()> {
    let keep = |member: &Path, contents: &mut dyn Read| -> io::Result<()> {
        let Some(wanted) = group
            .iter()
            .find(|wanted| member.ends_with(&wanted.file) && !member.starts_with("__MACOSX"))
        else {
            return Ok(());
        };
        let path = folder.join(&wanted.file);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        let mut file = File::create(path)?;
        copy_within_limit(contents, &mut file)?;
        file.sync_all()
    };
    if url.ends_with(".zip") {
        let mut zip = zip::ZipArchive::new(fetched)?;
        for at in 0..zip.len() {
            let mut member = zip.by_index(at)?;
            keep(&member.enclosed_name().unwrap_or_default(), &mut member)?;
        }
    } else if url.ends_with(".tgz") || url.ends_with(".tar.gz") {
        for member in tar::Archive::new(unpacked(fetched)?).entries()? {
            let mut member = member?;
            let path = member.path()?.into_owned();
            keep(&path, &mut member)?;
        }
    } else {
        keep(Path::new(&group[0].file), &mut &fetched)?;
    }
    for Wanted { file, sha256, .. } in group {
        let (contents, mut hash) = (
            File::open(folder.join(file)).map_err(|_| io::Error::other(format!("it has no file {file}")))?,
            Sha256::new(),
        );
        copy_within_limit(unpacked(contents)?, &mut hash)?;
        let found = format!("{:x}", hash.finalize());
        ensure!(
            found.eq_ignore_ascii_case(sha256),
            io::Error::other,
            "the checksum of {file} is {found}, not {sha256}"
        );
    }
    Ok(())
}

fn copy_within_limit(from: impl Read, to: &mut impl io::Write) -> io::Result<()> {
    ensure!(
        io::copy(&mut from.take(MAX_FILE_BYTES + 1), to)? <= MAX_FILE_BYTES,
        io::Error::other,
        "it is over the limit of {MAX_FILE_BYTES} bytes"
    );
    Ok(())
}
