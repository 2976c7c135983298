//! Something goes wrong at each step of `up`, `reload` and `down`. Afterwards the next `down` must
//! restore the host, and the next `up` must work.
//!
//! A step is a system call by which the command asks or changes anything. A first run under strace
//! lists them, and then each gets a run of its own with one of the four faults. `WG_FAULT_SEED`
//! chooses which; any four seeds in a row try every fault at every step.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::endings::kill_switch_hooks;
use crate::saving::SMALL_DISK;
use crate::site::{FULL_TUNNEL, Site, assert_same};

const STEPS: &str = "sendto,?rename,renameat,?unlink,unlinkat,clone,clone3,?vfork";

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillCommand,
    KillPacketProcess,
    FailCall,
    FillDisks,
}

/// `traced` runs the command. At the chosen step strace kills it, fails the call, or stops it so
/// that `meanwhile` can do its harm.
const SCRIPT: &str = r#"
    shrink /run/wireguard; shrink /etc/wireguard; mkdir -p spare; export STATE_DIRECTORY=/run/wireguard
    state() {
        ip -brief address; ip route show table all; ip -6 route show table all; ip rule; ip -6 rule
        nft list ruleset 2>/dev/null; sysctl net.ipv4.conf.all.src_valid_mark
        ls -A resolvconf /run/wireguard /etc/wireguard
    }
    ours() { pgrep --ns $$ --nslist net --runstates R,S,D,T,t "$@"; }
    traced() {
        : >trace; : >said
        strace -o trace -e trace=$STEPS,write -e verbose=none $INJECT wg-daemon "$@" &>said &
        for _ in {1..3000}; do
            if [ -n "$INJECT" ] && grep -q 'stopped by SIGSTOP' trace; then
                meanwhile; INJECT=; kill -CONT $(pgrep -P $!)
            fi
            if ! kill -0 $! 2>/dev/null || grep -q 'wg0 is up' said; then return; fi
            sleep 0.01
        done
        echo 'the command hangs'; exit 1
    }
    state >before
    if [ $COMMAND != up ]; then wg-daemon up wg0 $FLAGS; wg set wg0 peer $PEER; fi
    if [ $COMMAND = reload ]; then
        sed -i 's|10.7.0.0/16|10.8.0.0/16|; s|^DNS = 10.0.0.2|DNS = 10.0.0.3\nAddress = 10.9.0.1|' /etc/wireguard/wg0.conf
    fi
    if [ $COMMAND = up ]; then traced up --foreground wg0 $FLAGS; else traced $COMMAND wg0; fi
    cp trace steps; rm -f {/run,/etc}/wireguard/filler
    wg-daemon down wg0 &>>said || true
    for _ in {1..3000}; do ours --exact wg-daemon >/dev/null || break; sleep 0.01; done
    rm -f {/run,/etc}/wireguard/wg0.conf.unsaved-*; state >after; cp /etc/wireguard/wg0.conf saved
    wg-daemon up wg0; ping -c 1 -w 30 10.0.0.2 >/dev/null; wg-daemon down wg0
    for _ in {1..3000}; do ours --exact wg-daemon >/dev/null || break; sleep 0.01; done
"#;

const PEER: &str = "xTIBA5rboUvnH4htodjb6e697QjLERt1NAB4mZqp8Dg=";

fn run(site: &Site, command: &str, injection: &str, meanwhile: &str) {
    let flags = "--kill-switch --exclude 192.0.2.0/24";
    let script = format!(
        "{SMALL_DISK}; meanwhile() {{ {meanwhile}; }}
         COMMAND={command} INJECT='{injection}' STEPS='{STEPS}' FLAGS='{flags}' PEER={PEER}
         {SCRIPT}"
    );
    let outcome = site.namespace.try_run(&site.command_line(&script));
    let (said, trace) = (site.read("said"), site.read("steps"));
    let case = format!("{command} with {injection} and {meanwhile}:\n{said}");
    assert!(outcome.is_ok(), "{case}{outcome:?}");
    assert_same(&site.read("after"), &site.read("before"), &case);
    let has_struck = ["(INJECTED)", "killed by SIGKILL", "stopped by SIGSTOP"];
    let has_struck = has_struck.iter().any(|sign| trace.contains(sign));
    assert_eq!(has_struck, !injection.is_empty(), "{case}");
    assert!(site.read("saved").contains("10.0.0.1/24"), "{case}");
    // Only a crash of the packet process may lose what `wg set` added.
    if command == "down" && !meanwhile.contains("KILL") {
        assert!(site.read("saved").contains(PEER), "{case}");
    }
}

/// Each as a system call and how many of that call there have been, up to the end of the command.
fn steps(trace: &str) -> Vec<(&str, usize)> {
    let mut counts = HashMap::new();
    let lines = trace.lines().take_while(|line| !line.contains("wg0 is up"));
    let calls = lines.filter_map(|line| {
        let call = line.split_once('(')?.0;
        let count = counts.entry(call).and_modify(|n| *n += 1).or_insert(1);
        let is_step = STEPS.split(',').any(|s| s.trim_start_matches('?') == call);
        (is_step && !line.contains("ENOENT")).then_some((call, *count))
    });
    calls.collect()
}

fn try_each_step(command: &str) {
    use Fault::*;
    let seed: u64 = std::env::var("WG_FAULT_SEED").map_or(0, |seed| seed.parse().unwrap());
    let site = Site::new();
    let hooks = "PreUp = ip rule add priority 9 to 10.6.0.0/16 table 6\n\
                 PostDown = ip rule delete priority 9";
    let interface = format!(
        "SaveConfig = true\nDNS = 10.0.0.2\n{hooks}\n{}",
        kill_switch_hooks()
    );
    site.configure(
        &interface,
        &format!("{FULL_TUNNEL}\nAllowedIPs = 10.7.0.0/16"),
    );
    // iptables makes its table at first use, and never removes it.
    site.run("iptables -I OUTPUT -j ACCEPT; iptables -D OUTPUT 1");
    run(&site, command, "", "true");
    let trace = site.read("steps");
    let steps = steps(&trace);
    assert!(steps.len() > 15, "{trace}");
    for (call, count) in steps {
        let mut hasher = DefaultHasher::new();
        (command, call, count).hash(&mut hasher);
        let choice = hasher.finish().wrapping_add(seed) % 4;
        let faults = [KillCommand, KillPacketProcess, FailCall, FillDisks];
        let (action, meanwhile) = match faults[choice as usize] {
            KillCommand => ("signal=KILL", "true"),
            KillPacketProcess => (
                "signal=STOP",
                "kill -KILL $(ours -f -- '--[r]eady-fd') || true",
            ),
            FailCall => ("error=EIO", "true"),
            FillDisks => ("signal=STOP", "fill /run/wireguard; fill /etc/wireguard"),
        };
        let injection = format!("-e inject={call}:{action}:when={count}");
        run(&site, command, &injection, meanwhile);
    }
}

#[test]
fn at_each_step_of_up() {
    try_each_step("up");
}

#[test]
fn at_each_step_of_reload() {
    try_each_step("reload");
}

#[test]
fn at_each_step_of_down() {
    try_each_step("down");
}
