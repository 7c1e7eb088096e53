//! Bringing a model from Hugging Face, once.

use std::{
    env, fs,
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use http::{Request, Response, StatusCode, header::AUTHORIZATION};
use tokio::time::timeout;
use url::Url;

use super::{CONFIG, Fault, POOLING, TOKENIZER, WEIGHTS, progress_bar};
use crate::{
    model::text,
    net::{self, Body, Pool},
};

const MAX_FILE_BYTES: u64 = 4 << 30;
const MAX_REDIRECTS: usize = 10;
/// For each answer, and for each piece of it.
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(120);

/// The model's folder under `models`. It appears only when it is whole, and is never updated.
pub async fn download(name: &str, revision: &str, models: &Path) -> Result<PathBuf, Fault> {
    let folder = models.join(format!("{}@{revision}", name.replace('/', "+")));
    if folder.is_dir() {
        return Ok(folder);
    }
    if env::var("HF_HUB_OFFLINE")
        .is_ok_and(|flag| matches!(&*flag.to_lowercase(), "1" | "true" | "yes" | "on"))
    {
        return Err("HF_HUB_OFFLINE forbids a download".into());
    }
    let hub = env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".to_owned());
    fs::create_dir_all(models)?;
    let draft = tempfile::tempdir_in(models)?;
    tracing::info!("downloading the search model {name}");
    for file in [CONFIG, TOKENIZER, POOLING, WEIGHTS] {
        let url = format!("{}/{name}/resolve/{revision}/{file}", hub.trim_end_matches('/'));
        let status = save(&url, &draft.path().join(file))
            .await
            .map_err(|cause| format!("its download failed: {}", text::with_causes(&*cause)))?;
        if !(status.is_success() || file == POOLING && status == StatusCode::NOT_FOUND) {
            return Err(format!("Hugging Face answered {status} for its {file}").into());
        }
    }
    match fs::rename(draft.path(), &folder) {
        // Another process may have got there first.
        Err(cause) if !folder.is_dir() => Err(cause.into()),
        _ => Ok(folder),
    }
}

/// Writes the file only if the status is a success.
async fn save(url: &str, path: &Path) -> Result<StatusCode, Fault> {
    let (head, mut body) = get(Url::parse(url)?).await?.into_parts();
    if head.status.is_success() {
        path.parent().map(fs::create_dir_all).transpose()?;
        let mut file = fs::File::create(path)?;
        let length = body.announced_length().unwrap_or(0) as u64;
        let bar = progress_bar("downloading {wide_bar} {bytes}/{total_bytes}", length);
        while let Some(piece) = timeout(DOWNLOAD_TIMEOUT, body.chunk()).await?? {
            bar.inc(piece.len() as u64);
            if bar.position() > MAX_FILE_BYTES {
                return Err(format!("a file is larger than {} GiB", MAX_FILE_BYTES >> 30).into());
            }
            file.write_all(&piece)?;
        }
        file.sync_all()?;
    }
    Ok(head.status)
}

/// Large files are redirected to other hosts, which are not shown the token.
async fn get(mut url: Url) -> Result<Response<Body>, Fault> {
    let hub = url.clone();
    for _ in 0..MAX_REDIRECTS {
        let mut request = Request::builder();
        if let Some(token) = env::var("HF_TOKEN").ok().filter(|_| url.origin() == hub.origin()) {
            request = request.header(AUTHORIZATION, format!("Bearer {}", token.trim()));
        }
        let pool = Pool::new(&url).ok_or("its address is neither http nor https")?;
        let response =
            timeout(DOWNLOAD_TIMEOUT, pool.send_to(&url, request.body(Default::default())?)).await??;
        let Some(next) = net::redirect(&response, &url) else { return Ok(response) };
        if url.scheme() == "https" && next.scheme() != "https" {
            return Err("it was redirected away from HTTPS".into());
        }
        url = next;
    }
    Err("it was redirected too often".into())
}
