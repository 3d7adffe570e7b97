//! Where `dev` keeps things.
//!
//! ```text
//! config                  the client config, there once all is ready
//! hub-N/                  replica N, with its pid and its log
//! agents/CLUSTER.NAME/
//! agents.log
//! ```

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use gangway_model::Key;
use gangway_net::{FileLock, create_private_dir};
use tempfile::TempDir;

pub struct Folder {
    dir: PathBuf,
    _lock: FileLock,
    _temporary: Option<TempDir>,
}

impl Folder {
    /// Without a path it is a temporary one, which is removed when this is dropped.
    pub fn open(path: Option<&Path>) -> anyhow::Result<Self> {
        let (dir, temporary) = match path {
            Some(path) => (std::path::absolute(path)?, None),
            None => {
                let temporary = TempDir::with_prefix("gangway-").context("cannot make a temporary folder")?;
                (temporary.path().into(), Some(temporary))
            }
        };
        let lock = create_private_dir(&dir)
            .and_then(|()| FileLock::try_take(File::open(&dir)?))
            .with_context(|| format!("cannot use {}", dir.display()))?
            .with_context(|| format!("{} is in use by another `gangway dev`", dir.display()))?;
        let folder = Self { dir, _lock: lock, _temporary: temporary };
        folder.withdraw_config()?;
        Ok(folder)
    }

    /// The last run's config must not pass for this one's sign of being ready.
    fn withdraw_config(&self) -> anyhow::Result<()> {
        let path = self.config();
        match (path.exists(), self.replica(1).exists()) {
            (false, _) => Ok(()),
            (true, true) => {
                fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))
            }
            (true, false) => bail!(
                "{} is not from `gangway dev`, and would be replaced; use another --dir",
                path.display()
            ),
        }
    }

    pub fn config(&self) -> PathBuf {
        self.dir.join("config")
    }

    pub fn config_for_shell(&self) -> String {
        let path = self.config().display().to_string();
        let is_plain = path.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
        if is_plain { path } else { format!("'{}'", path.replace('\'', r"'\''")) }
    }

    pub fn replica(&self, id: u64) -> PathBuf {
        self.dir.join(format!("hub-{id}"))
    }

    pub fn agent(&self, agent: &Key) -> PathBuf {
        self.dir.join("agents").join(format!("{}.{}", agent.scope, agent.name))
    }

    pub fn agents_log(&self) -> anyhow::Result<File> {
        open_log(&self.dir.join("agents.log"))
    }
}

pub fn open_log(path: &Path) -> anyhow::Result<File> {
    File::options()
        .create(true)
        .append(true)
        .open(path)
        .with_context(|| format!("cannot write {}", path.display()))
}
