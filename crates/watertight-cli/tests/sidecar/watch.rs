//! `serve --watch`.

use std::fs;
use std::net::SocketAddr;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use tempfile::{TempDir, tempdir};
use testkit::{Authority, Reply, Server, until};

use crate::caller::Caller;
use crate::process::{ANY_PORT, Process, RELOADED, section, watertight};

/// A sidecar that watches `w.toml`, which it was given by a relative path.
struct Watching {
    process: Process,
    address: SocketAddr,
    folder: TempDir,
    reports_read: usize,
}

impl Watching {
    async fn start(prepare: impl FnOnce(&Path)) -> Self {
        let folder = tempdir().unwrap();
        prepare(folder.path());
        let mut command = watertight();
        command.args(["serve", "--watch", "--config", "w.toml"]);
        command.args(["--listen", ANY_PORT, "--admin", ANY_PORT]);
        let process = Process::spawn(command.current_dir(&folder));
        Self {
            address: process.address_after("listening on").await,
            process,
            folder,
            reports_read: 0,
        }
    }

    async fn on(config: &str) -> Self {
        Self::start(|folder| fs::write(folder.join("w.toml"), config).unwrap()).await
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn reports(&self) -> Vec<String> {
        let said = self.process.stderr();
        let lines = said.lines().filter(|line| line.contains(" configuration"));
        lines.map(str::to_owned).collect()
    }

    /// The next line in which the sidecar says how a reload went.
    async fn report(&mut self) -> String {
        until("a reload", || self.reports().len() > self.reports_read).await;
        self.reports_read += 1;
        self.reports().remove(self.reports_read - 1)
    }

    async fn status(&self, name: &str, token: &str) -> u16 {
        let (request, token) = (
            format!("GET /{name}/"),
            format!("watertight-token: {token}"),
        );
        let mut caller = Caller::to(self.address).await;
        caller.call(&request, &[&token], "").await.status
    }
}

/// Does what the kubelet does to the volume of a ConfigMap or a Secret.
fn project(folder: &Path, revision: &str, files: &[(&str, &str)]) {
    let (data, old) = (folder.join("..data"), fs::read_link(folder.join("..data")));
    fs::create_dir(folder.join(revision)).unwrap();
    for (name, content) in files {
        fs::write(folder.join(revision).join(name), content).unwrap();
    }
    symlink(revision, folder.join("..data_tmp")).unwrap();
    fs::rename(folder.join("..data_tmp"), data).unwrap();
    match old {
        Ok(old) => fs::remove_dir_all(folder.join(old)).unwrap(),
        Err(_) => {
            for (name, _) in files {
                symlink(format!("..data/{name}"), folder.join(name)).unwrap();
            }
        }
    }
}

#[tokio::test]
async fn each_swap_of_a_config_map_is_followed_for_the_file_and_for_its_token() {
    let origin = Server::always(Reply::ok(""));
    let swap = |folder: &Path, name, token| {
        let config = "sidecar.token_file = 'token'\n".to_owned() + &section(name, &origin, "");
        let files = [("w.toml", &*config), ("token", token)];
        project(folder, &format!("..{name}_{token}"), &files);
    };
    let mut sidecar = Watching::start(|folder| swap(folder, "a", "1")).await;
    for (name, token) in [("b", "1"), ("b", "2"), ("c", "3")] {
        assert_ne!(sidecar.status(name, token).await, 200);
        swap(sidecar.folder.path(), name, token);
        assert_eq!(sidecar.report().await, RELOADED);
        assert_eq!(sidecar.status(name, token).await, 200);
    }
    assert_eq!(sidecar.status("c", "2").await, 403);
}

#[tokio::test]
async fn a_rename_a_new_file_and_a_rewrite_of_the_same_size_and_date_are_followed() {
    let origin = Server::always(Reply::ok(""));
    let config = |name| section(name, &origin, "");
    let mut sidecar = Watching::on(&config("a")).await;
    let (file, other) = (sidecar.path("w.toml"), sidecar.path("w.toml~"));
    for name in ["b", "c", "d"] {
        let modified = file.metadata().unwrap().modified().unwrap();
        match name {
            "b" => fs::write(&other, config(name)).and_then(|()| fs::rename(&other, &file)),
            "c" => fs::rename(&file, &other).and_then(|()| fs::write(&file, config(name))),
            _ => fs::write(&file, config(name))
                .and_then(|()| fs::File::options().write(true).open(&file))
                .and_then(|file| file.set_modified(modified)),
        }
        .unwrap();
        assert_eq!(sidecar.report().await, RELOADED);
        assert_eq!(sidecar.status(name, "").await, 200);
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_valid_first_half_of_a_file_is_not_applied_while_its_writer_pauses() {
    use std::io::Write;

    let [first, second] = [(); 2].map(|()| Server::always(Reply::ok("")));
    for is_made_anew in [false, true] {
        let mut sidecar = Watching::on(&section("old", &second, "")).await;
        if is_made_anew {
            fs::remove_file(sidecar.path("w.toml")).unwrap();
        }
        let mut writer = fs::File::create(sidecar.path("w.toml")).unwrap();
        write!(writer, "{}", section("first", &first, "")).unwrap();
        let waiting = "w.toml is still being written";
        sidecar.process.until_said(waiting).await;
        assert_eq!(sidecar.status("old", "").await, 200);

        write!(writer, "{}", section("second", &second, "")).unwrap();
        drop(writer);
        assert_eq!(sidecar.report().await, RELOADED);
        assert_eq!(sidecar.status("second", "").await, 200);
    }
}

#[tokio::test]
async fn a_bad_or_missing_file_is_reported_once_and_the_watch_goes_on() {
    let origin = Server::always(Reply::ok(""));
    let config = section("api", &origin, "");
    let mut sidecar = Watching::on(&config).await;
    let file = sidecar.path("w.toml");

    fs::write(&file, config.clone() + "conections = 1").unwrap();
    assert!(sidecar.report().await.contains("conections"));
    fs::remove_file(&file).unwrap();
    assert!(sidecar.report().await.contains("cannot read the file"));
    assert_eq!(sidecar.status("api", "").await, 200);
    fs::write(&file, &config).unwrap();
    assert_eq!(sidecar.report().await, RELOADED);
}

#[tokio::test]
async fn a_file_that_is_named_before_it_exists_is_applied_when_it_comes() {
    let authority = Authority::new();
    let origin = Server::builder().tls(&authority).always(Reply::ok(""));
    let mut sidecar = Watching::on(&section("api", &origin, "")).await;

    let config = section("api", &origin, "tls.ca_file = 'ca.pem'");
    fs::write(sidecar.path("w.toml"), config).unwrap();
    assert!(sidecar.report().await.contains("ca.pem"));
    assert_eq!(sidecar.status("api", "").await, 502);
    fs::write(sidecar.path("ca.pem"), authority.pem()).unwrap();
    assert_eq!(sidecar.report().await, RELOADED);
    assert_eq!(sidecar.status("api", "").await, 200);
}

#[test]
fn watch_needs_a_regular_file() {
    for (arguments, expected) in [(&[][..], "--config"), (&["--config", "."], "regular file")] {
        let mut command = watertight();
        command.args([
            "serve", "--watch", "--listen", ANY_PORT, "--admin", ANY_PORT,
        ]);
        let output = command.args(arguments).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(
            !output.status.success() && said.contains(expected),
            "{said}"
        );
    }
}
