//! A Linux guest under QEMU, driven through its serial port.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use crate::{Namespace, PATIENCE, Process, cache_directory, wait_for};

/// An architecture that we ship for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Architecture {
    /// x86-64. Its guest has a CPU without AVX.
    Amd64,
    /// AArch64. Its guest has a Cortex-A53, which knows nothing newer than ARMv8.0.
    Arm64,
}

impl Architecture {
    /// Debian's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
        }
    }

    /// The emulator, its options and the kernel's. A kernel makes no handshake until it has
    /// randomness, which comes from the CPU in the first case and from QEMU in the second.
    fn machine(self) -> [&'static str; 3] {
        match self {
            Self::Amd64 => [
                "qemu-system-x86_64",
                "-cpu qemu64,+rdrand",
                "console=ttyS0 random.trust_cpu=on no_timer_check",
            ],
            Self::Arm64 => [
                "qemu-system-aarch64",
                "-machine virt -cpu cortex-a53 -smp 2",
                "console=ttyAMA0 random.trust_bootloader=on",
            ],
        }
    }
}

/// The guest that `scripts/setup-kernel` made. Its `eth0` is the host's `tap0`.
pub struct Guest {
    console: BufReader<UnixStream>,
    _qemu: Process,
}

impl Guest {
    /// Boots with the contents of the directory `extra` added to its root.
    pub fn boot(host: &Namespace, architecture: Architecture, extra: Option<&Path>) -> Self {
        let files = cache_directory().join(format!("guest-{}", architecture.name()));
        assert!(
            files.exists(),
            "{} is missing: use `make setup`",
            files.display()
        );
        let directory = tempfile::tempdir().unwrap();
        let socket = directory.path().join("console");
        let listener = UnixListener::bind(&socket).unwrap();
        listener.set_nonblocking(true).unwrap();

        let initramfs = directory.path().join("initramfs");
        fs::copy(files.join("initramfs"), &initramfs).unwrap();
        if let Some(extra) = extra {
            // The kernel unpacks one archive after another.
            host.run(&format!(
                "cd {}; find . | cpio --quiet --create --format newc >>{}",
                extra.display(),
                initramfs.display()
            ));
        }

        host.run("ip tuntap add tap0 mode tap; ip link set tap0 up");
        let [emulator, options, arguments] = architecture.machine();
        // Emulation works everywhere, and speed is not what is tested.
        let mut qemu = Process::spawn(
            host.command(emulator)
                .args(options.split(' '))
                .args("-accel tcg -m 512 -nodefaults -no-reboot -display none".split(' '))
                .args(["-netdev", "tap,id=wire,ifname=tap0,script=no,downscript=no"])
                .args(["-device", "virtio-net-pci,netdev=wire,romfile="])
                .args(["-append", &format!("{arguments} loglevel=1 panic=-1")])
                .args(["-serial", &format!("unix:{}", socket.display())])
                .args(["-kernel", "vmlinuz", "-initrd"])
                .arg(initramfs)
                .current_dir(files),
        );
        let (console, _) = wait_for("QEMU to start", || {
            assert_eq!(qemu.exited(), None);
            listener.accept().ok()
        });
        console.set_read_timeout(Some(6 * PATIENCE)).unwrap();
        let mut guest = Self {
            console: BufReader::new(console),
            _qemu: qemu,
        };
        guest.output("booting");
        guest
    }

    /// Runs shell commands that must succeed, and gives their output.
    pub fn run(&mut self, script: &str) -> String {
        writeln!(self.console.get_mut(), "{}", script.replace('\n', ";")).unwrap();
        self.output(script)
    }

    fn output(&mut self, doing: &str) -> String {
        let mut output = String::new();
        for line in (&mut self.console).split(b'\n').map_while(Result::ok) {
            let line = String::from_utf8_lossy(&line);
            if let Some((_, status)) = line.trim_end().split_once("status=") {
                assert_eq!(status, "0", "in the guest, {doing}:\n{output}");
                return output.trim_end().into();
            }
            output += &line.replace('\r', "\n");
        }
        panic!("the guest fell silent, {doing}:\n{output}");
    }
}
