//! The files that a task is given, and where it is to find them.
//!
//! ```text
//! files/volumes/NAME/    files/folders/PATH/    files/ssh/
//! files/etc/             stand-ins for the host's own
//! files/root/            without a namespace: a link at each path that the task expects
//! ```

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::net::{IpAddr, ToSocketAddrs};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt, chown, symlink};
use std::path::{Path, PathBuf};

use gangway_member::{Invocation, Launch, LaunchError, NamedPeer};
use gangway_model::{Mount, Volume, stays_inside};
use rustix::thread::CapabilitySet;

use super::relocation::relocate;
use super::{Bind, View, passwd, ssh};
use crate::process::users::User;
use crate::task_folder::{FILES, PRIVATE};

/// Without a namespace, what a task puts before a path to reach its file.
const ROOT_VARIABLE: &str = "GANGWAY_ROOT";

/// MPI starts the ranks of a host that has one of this machine's addresses itself, outside the task that they belong to.
/// This one leads here too, but no interface has it.
const THIS_MACHINE_IN_DISGUISE: &str = "127.0.0.2";

const HOST_NAME_BYTES: usize = 63;

pub struct Furnishings {
    folder: PathBuf,
    /// Absent: the agent's.
    user: Option<User>,
    /// The task's `files`.
    base: String,
    /// By their paths within `base`.
    files: BTreeMap<String, (Vec<u8>, u32)>,
    /// Made unless there is something at that path.
    folders: Vec<String>,
    view: View,
    in_namespace: bool,
    /// For the front of `PATH`.
    programs: Option<String>,
}

impl Furnishings {
    /// `path` is the `PATH` that tasks inherit. `has_namespaces` is asked only for a task that has a use for one.
    pub fn of(
        launch: &Launch,
        folder: &Path,
        user: Option<User>,
        path: &str,
        has_namespaces: impl FnOnce() -> bool,
    ) -> Result<Self, LaunchError> {
        let is_unprivileged = user.as_ref().is_some_and(|user| !user.is_root());
        let mut this = Self {
            folder: folder.into(),
            user,
            base: folder.join(FILES).to_string_lossy().into(),
            files: BTreeMap::new(),
            folders: Vec::new(),
            view: View::default(),
            in_namespace: false,
            programs: None,
        };
        for file in launch.by_endpoints().files()? {
            let place = format!("folders/{}", file.folder.replace('/', "%"));
            this.add_file(&format!("{place}/{}", file.name), file.content, file.mode);
            this.bind(Bind { read_only: true, ..Bind::new(this.path(&place), file.folder) });
        }
        let template = &launch.role().template;
        for volume in &template.volumes {
            this.add_volume(launch, volume, &template.mounts)?;
        }
        this.in_namespace = (is_unprivileged || !this.view.binds.is_empty() || launch.ssh_port().is_some())
            && has_namespaces();
        if this.in_namespace && is_unprivileged {
            passwd::furnish(&mut this);
        }

        let peers =
            if this.in_namespace || launch.ssh_port().is_some() { launch.named_peers() } else { Vec::new() };
        if let Some(port) = launch.ssh_port() {
            this.programs = Some(ssh::furnish(&mut this, launch, port, &peers, path)?);
        }
        if this.in_namespace && !peers.is_empty() {
            this.name_hosts(launch, &peers);
        }
        Ok(this)
    }

    pub fn invocations(&self, launch: &Launch, path: &str) -> Result<Vec<Invocation>, LaunchError> {
        let root = self.path("root");
        let moved = self.view.binds.iter().filter(|_| !self.in_namespace);
        let targets: Vec<_> = moved.map(|bind| bind.target.as_str()).collect();
        let mut invocations = launch.invocations(&|text| relocate(text, &root, &targets))?;
        for Invocation { env, .. } in &mut invocations {
            env.extend((!targets.is_empty()).then(|| (ROOT_VARIABLE.into(), root.clone())));
            if let Some(first) = &self.programs {
                env.insert(
                    "PATH".into(),
                    format!("{first}:{}", env.get("PATH").map_or(path, String::as_str)),
                );
            }
        }
        Ok(invocations)
    }

    /// Returns the view, if the supervisor has one to enter. No mount hides the folders in `kept`.
    pub fn write(self, kept: &[&Path]) -> io::Result<Option<View>> {
        if self.view.binds.is_empty() {
            return Ok(self.in_namespace.then_some(self.view));
        }
        DirBuilder::new().mode(PRIVATE).create(&self.base)?;
        let Some(user) = self.user.clone() else { return self.fill(kept) };
        chown(&self.base, Some(user.uid), Some(user.gid))?;
        // The user may not pass through the agent's folder, and is to create nothing that it could not create itself.
        user.acting(CapabilitySet::DAC_READ_SEARCH, || self.fill(kept))
    }

    fn fill(mut self, kept: &[&Path]) -> io::Result<Option<View>> {
        for (name, (content, mode)) in &self.files {
            if !stays_inside(name) {
                return Err(io::Error::other(format!("{name:?} leads out of the task's folder")));
            }
            let path = Path::new(&self.base).join(name);
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
            file.write_all(content)?;
            file.set_permissions(fs::Permissions::from_mode(*mode))?;
        }
        self.folders.iter().filter(|path| !Path::new(path).exists()).try_for_each(fs::create_dir_all)?;

        for path in kept.iter().filter(|_| self.in_namespace) {
            if self
                .view
                .binds
                .iter()
                .any(|bind| *path != Path::new(&bind.target) && path.starts_with(&bind.target))
            {
                self.view.binds.push(Bind::new(path.to_string_lossy(), path.to_string_lossy()));
            }
        }
        self.view.binds.sort_by(|a, b| Path::new(&a.target).cmp(Path::new(&b.target)));
        self.view.binds.iter().try_for_each(|bind| self.make_place(bind))?;
        Ok(self.in_namespace.then_some(self.view))
    }

    pub fn user(&self) -> Option<&User> {
        self.user.as_ref()
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn in_namespace(&self) -> bool {
        self.in_namespace
    }

    /// Where the host has this one of the task's files.
    pub(super) fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.base)
    }

    pub(super) fn add_file(&mut self, name: &str, content: impl Into<Vec<u8>>, mode: u32) -> String {
        self.files.insert(name.into(), (content.into(), mode));
        self.path(name)
    }

    pub(super) fn add_folder(&mut self, name: &str) -> String {
        self.folders.push(self.path(name));
        self.path(name)
    }

    /// Of two for one target, the first counts.
    pub(super) fn bind(&mut self, bind: Bind) {
        if self.view.binds.iter().all(|earlier| earlier.target != bind.target) {
            self.view.binds.push(bind);
        }
    }

    fn add_volume(&mut self, launch: &Launch, volume: &Volume, mounts: &[Mount]) -> Result<(), LaunchError> {
        let place = format!("volumes/{}", volume.name);
        for file in launch.files_in(volume)? {
            self.add_file(&format!("{place}/{}", file.path), file.content, file.mode);
        }
        let is_own = volume.host_path.is_empty();
        let whole = if is_own { self.path(&place) } else { volume.host_path.clone() };
        for Mount { sub_path, path, read_only, .. } in
            mounts.iter().filter(|mount| mount.volume == volume.name)
        {
            let source = if sub_path.is_empty() { whole.clone() } else { format!("{whole}/{sub_path}") };
            self.folders.extend((is_own || volume.create).then(|| source.clone()));
            if Path::new(&source) != Path::new(path) || *read_only {
                self.bind(Bind { source, target: path.clone(), read_only: *read_only });
            }
        }
        Ok(())
    }

    /// Has the peers' names resolve. A task that others log in to also goes by its own, as MPI tells hosts apart by name.
    fn name_hosts(&mut self, launch: &Launch, peers: &[NamedPeer]) {
        let (name, address) = (launch.name(), &launch.endpoint.address);
        let own_address = (address.as_str(), 0).to_socket_addrs().ok().and_then(|mut found| found.next());
        let Some(own_address) = own_address.map(|socket| socket.ip().to_string()) else { return };
        if launch.ssh_port().is_some() {
            // The end of the name is what tells it apart.
            let end = name.get(name.len().saturating_sub(HOST_NAME_BYTES)..).unwrap_or_default();
            self.view.host_name = end.trim_start_matches(['-', '.']).into();
        }
        let mut hosts = fs::read_to_string("/etc/hosts").unwrap_or_default() + "\n";
        for peer in peers {
            let names = peer.names.join(" ");
            if peer.names.contains(&name) {
                hosts += &format!("{own_address} {names} {}\n", self.view.host_name);
            } else if peer.address == *address {
                let here = if peer.ssh_port.is_some() { THIS_MACHINE_IN_DISGUISE } else { &own_address };
                hosts += &format!("{here} {names}\n");
            } else if peer.address.parse::<IpAddr>().is_ok() {
                hosts += &format!("{} {names}\n", peer.address);
            }
        }
        let file = self.add_file("etc/hosts", hosts, 0o644);
        self.bind(Bind::new(file, "/etc/hosts"));
    }

    /// Makes a link or a mount point for the bind, where its place is in the task's own folder.
    fn make_place(&self, bind: &Bind) -> io::Result<()> {
        let target = Path::new(&bind.target);
        let mut outers = self.view.binds.iter().rev().filter(|outer| outer.target != bind.target);
        let within = outers
            .find_map(|outer| Some(Path::new(&outer.source).join(target.strip_prefix(&outer.target).ok()?)));
        let place = match within {
            Some(place) if place.starts_with(&self.base) && !place.exists() => place,
            None if !self.in_namespace => {
                Path::new(&self.path("root")).join(bind.target.trim_start_matches('/'))
            }
            _ => return Ok(()),
        };
        place.parent().map_or(Ok(()), fs::create_dir_all)?;
        match (self.in_namespace, Path::new(&bind.source).is_dir()) {
            (false, _) => symlink(&bind.source, place),
            (true, true) => fs::create_dir(place),
            (true, false) => File::create_new(place).map(drop),
        }
    }
}
