//! SaveConfig: writes the running configuration back to its file.
//!
//! It loses neither a peer nor an edit. What was edited in the file is merged in, a file that no
//! longer reads is somebody's unfinished edit and is left alone, and where the file cannot be
//! written a copy can go elsewhere. What a hook configured is never written, and neither is a key
//! from a file of its own.

use std::path::{Path, PathBuf};
use std::{env, fs};

use super::error::Error;
use super::fingerprint::Fingerprints;
use super::host::Host;
use super::merge::merge;
use super::record::Record;
use super::running;
use super::target::Target;
use crate::config::{self, Config};
use crate::platform::clock;
use crate::uapi::{self, Client};

/// Moves the record's baseline on, so that saving again keeps the same edits. The caller holds
/// the lock.
pub async fn save(target: &Target, record: &mut Record) -> Result<(), Error> {
    let client = Client::find(&target.name).await?;
    let mut client = client.ok_or_else(|| Error::NothingToSave(target.name.clone()))?;
    let file = Config::load_quietly(&target.path)?;
    if !file.save {
        return Ok(());
    }
    let running = read_running(target, record, &file, &mut client).await?;
    let of_file = Fingerprints::of(&file);
    let baseline = match record.baseline_for(&of_file) {
        Some(baseline) => baseline,
        None => guess_baseline(target, record, &file)?,
    };
    let next_baseline = Fingerprints::of(&running);
    let merged = merge(&baseline, &file, running);
    if merged != file {
        write(&merged, &target.path)?;
        if baseline != of_file {
            let path = target.path.display();
            log::warn!("{path} was edited while the interface ran; the edits are merged in");
        }
    }
    record.baseline = Some(next_baseline);
    Ok(())
}

/// For an ending that cannot be refused: if saving fails, writes a copy wherever there is room.
pub async fn save_or_copy(target: &Target, record: &mut Record) -> Result<(), Error> {
    let saved = save(target, record).await;
    if saved.is_err()
        && let Some(mut client) = Client::find(&target.name).await?
    {
        let file = Config::load_quietly(&target.path).unwrap_or_default();
        let running = read_running(target, record, &file, &mut client).await?;
        match keep_copy(&running, &target.path, "unsaved") {
            Ok(copy) => log::warn!("the running configuration is in {}", copy.display()),
            Err(error) => log::error!("{error}"),
        }
    }
    saved
}

async fn read_running(
    target: &Target,
    record: &Record,
    file: &Config,
    client: &mut Client,
) -> Result<Config, Error> {
    let host = Host::new(&target.name, record.link)?;
    let mut running = running::of_interface(file, &client.configuration().await?, &host).await?;
    for changes in record.hook_changes.iter().rev() {
        changes.undo(&mut running, file);
    }
    // If wg-quick or an earlier release ran a hook, only its text says what it did.
    let hooks = file.hooks.pre_up.iter().chain(&file.hooks.post_up);
    let unseen: Vec<_> = hooks.filter(|hook| !record.has_seen(hook)).collect();
    let may_have_set = |key| unseen.iter().any(|hook| hook.contains(key));
    if record.key_source.is_some() || may_have_set("private-key") {
        running.private_key.clone_from(&file.private_key);
    }
    if may_have_set("preshared-key") {
        let keyless = file.peers.iter().filter(|p| p.preshared_key.is_none());
        let keyless: std::collections::HashSet<_> = keyless.map(|peer| peer.key).collect();
        for peer in running
            .peers
            .iter_mut()
            .filter(|p| keyless.contains(&p.key))
        {
            peer.preshared_key = None;
        }
    }
    Ok(running)
}

/// For an interface that wg-quick or an earlier release raised. The latter's record at least
/// lists the file's peers. Other edits cannot be told, so a file newer than the daemon is kept.
fn guess_baseline(target: &Target, record: &Record, file: &Config) -> Result<Fingerprints, Error> {
    let modified = |path: &Path| fs::metadata(path).and_then(|file| file.modified()).ok();
    if modified(&target.path) > modified(&uapi::socket_path(&target.name)) {
        let copy = keep_copy(file, &target.path, "edited")?;
        let (path, copy) = (target.path.display(), copy.display());
        log::warn!("{path} was edited while the interface ran; that version is in {copy}");
    }
    let mut baseline = Fingerprints::of(file);
    if record.manager.is_some() {
        let print_of = |key: &String| baseline.peers.get(key).copied().unwrap_or_default();
        let peers = record.peers.keys().map(|key| (key.clone(), print_of(key)));
        baseline.peers = peers.collect();
    }
    Ok(baseline)
}

/// Tries beside the file, then a lasting place, then one in memory. The unit gives us a state
/// directory, because its own /var/tmp ends with it.
fn keep_copy(config: &Config, path: &Path, label: &str) -> Result<PathBuf, Error> {
    let now = clock::now().unix.as_secs();
    let beside = path.with_added_extension(format!("{label}-{now}"));
    let outcome = write(config, &beside).map(|()| beside.clone());
    let lasting = env::var_os("STATE_DIRECTORY").unwrap_or("/var/tmp".into());
    let directories = env::split_paths(&lasting).chain([uapi::directory().into()]);
    outcome.or_else(|error| {
        // Others can write to /var/tmp, so the name there must not be one that they can guess.
        let secret = getrandom::u64().map_err(|_| error)?;
        let name = beside.with_added_extension(format!("{secret:016x}"));
        let name = name.file_name().unwrap_or_default();
        let mut outcome = Ok(beside.clone());
        for copy in directories.map(|directory| directory.join(name)) {
            outcome = write(config, &copy).map(|()| copy);
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    })
}

fn write(config: &Config, path: &Path) -> Result<(), Error> {
    config::save(config, path).map_err(Error::doing(format!("write {}", path.display())))
}
