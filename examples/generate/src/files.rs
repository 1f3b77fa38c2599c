//! The files of a model: in a folder, or from the Hugging Face Hub.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use ureq::tls::{RootCerts, TlsConfig};

/// A folder, and the name on the hub from which what it lacks is fetched.
pub struct Files {
    folder: PathBuf,
    hub_name: Option<String>,
}

impl Files {
    /// `model` is a folder or, if there is none of that name, `OWNER/NAME` on the hub.
    pub fn new(model: &Path) -> Result<Self> {
        if model.is_dir() {
            return Ok(Self { folder: model.into(), hub_name: None });
        }
        let is_word = |word: &str| {
            word.starts_with(|first: char| first.is_ascii_alphanumeric())
                && word.chars().all(|own| own.is_ascii_alphanumeric() || "-_.".contains(own))
        };
        let is_name =
            |name: &&str| name.split_once('/').is_some_and(|(owner, name)| is_word(owner) && is_word(name));
        let Some(name) = model.to_str().map(str::trim).filter(is_name).filter(|_| !model.exists()) else {
            bail!("{model:?} is neither a folder nor a name on the hub, such as OWNER/NAME");
        };
        let cache =
            dirs::cache_dir().context("there is no folder for caches, so pass the model as a folder")?;
        Ok(Self { folder: cache.join("cosize-generate").join(name), hub_name: Some(name.into()) })
    }

    /// Reads a file, and names it in any error, that of `parse` too.
    pub fn read<T>(&self, name: &str, parse: impl FnOnce(Vec<u8>) -> Result<T>) -> Result<T> {
        let path = self.folder.join(name);
        if let Some(model) = self.hub_name.as_ref().filter(|_| !path.exists()) {
            download(model, name, &path).with_context(|| {
                format!("{model} is no folder, and its {name} cannot be fetched from the hub")
            })?;
        }
        fs::read(&path).map_err(Into::into).and_then(parse).with_context(|| path.display().to_string())
    }

    /// Like [`Self::read`], for text, which an editor may have begun with a byte order mark.
    pub fn read_text<T>(&self, name: &str, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        self.read(name, |bytes| parse(str::from_utf8(&bytes)?.trim_start_matches('\u{feff}')))
    }
}

/// `path` gets the whole file or none of it.
fn download(model: &str, name: &str, path: &Path) -> Result<()> {
    let hub = std::env::var("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
    #[expect(
        deprecated,
        reason = "public files need no post-quantum keys, and the other provider takes minutes to build"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(provider);
    let config =
        ureq::Agent::config_builder().tls_config(tls.build()).timeout_connect(Some(Duration::from_secs(30)));
    let mut request =
        config.build().new_agent().get(format!("{}/{model}/resolve/main/{name}", hub.trim_end_matches('/')));
    if let Ok(token) = std::env::var("HF_TOKEN") {
        request = request.header("Authorization", format!("Bearer {}", token.trim()));
    }
    let body = match request.call() {
        Err(ureq::Error::StatusCode(status @ (401 | 403 | 404))) => {
            bail!("it answers {status}: there is no such file, or it needs a token in HF_TOKEN")
        }
        response => response?.into_body(),
    };

    let (folder, length) = (path.parent().context("a file has a folder")?, body.content_length());
    let partial = fs::create_dir_all(folder).and_then(|()| tempfile::NamedTempFile::new_in(folder));
    let mut partial = partial.with_context(|| folder.display().to_string())?;
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes} of {total_bytes}, {eta} left")?;
    let bar = length
        .map_or_else(ProgressBar::no_length, ProgressBar::new)
        .with_style(style)
        .with_message(name.to_owned());
    let copied = std::io::copy(&mut bar.wrap_read(body.into_reader()), &mut partial)?;
    bar.finish_and_clear();
    ensure!(length.is_none_or(|length| length == copied), "it ended after {copied} bytes");
    partial.persist(path)?;
    Ok(())
}
