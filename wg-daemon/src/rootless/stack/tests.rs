//! The stack against itself, over wires that a real network would be slow to provide.

use std::io::ErrorKind;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use smoltcp::wire::IpProtocol;
use wg_engine::offload::HEADER_LEN;

use super::connection::Connection;
use super::memory::BASE;
use super::packets::Packet;
use super::simulation::{MTU, Pair, fuzz};

const DELAY: Duration = Duration::from_millis(10);

/// Sends `bytes` from the first end, and closes both. Returns how long that took.
fn transfer(
    pair: &mut Pair,
    bytes: usize,
    mut passes: impl FnMut(usize, &[u8]) -> bool,
) -> Duration {
    let start = pair.now;
    loop {
        let [sender, receiver] = &mut pair.ends;
        sender.write_until(bytes);
        if sender.written == bytes {
            sender.change(Connection::close);
        }
        if let Poll::Ready(ended) = receiver.read_until(usize::MAX) {
            ended.unwrap();
            receiver.change(Connection::close);
        }
        pair.send(&mut passes);
        if let Poll::Ready(ended) = pair.ends[0].poll_end() {
            ended.unwrap();
            assert!(pair.ends[1].read == bytes && pair.ends[1].is_intact);
            return pair.now - start;
        }
        assert!(
            pair.now - start < Duration::from_secs(600),
            "it has stalled"
        );
        pair.advance();
    }
}

fn opened(is_ipv6: bool) -> Pair {
    let mut pair = Pair::new(is_ipv6, DELAY);
    for _ in 0..2 {
        pair.send(|_, _| true);
        pair.advance();
    }
    pair
}

fn idle(pair: &mut Pair, time: Duration, passes: bool) {
    let end = pair.now + time;
    while pair.now < end {
        pair.advance();
        pair.send(|_, _| passes);
    }
}

#[test]
fn a_call_that_is_reset_as_soon_as_it_opens_still_opens_for_the_peer() {
    let mut pair = Pair::new(false, DELAY);
    pair.send(|_, _| true);
    pair.advance();
    let cx = Context::from_waker(Waker::noop());
    let is_open = |it: &mut Connection| matches!(it.poll_open(&cx), Poll::Ready(Ok(())));
    assert_eq!(pair.ends[0].change(is_open), Some(true));
    pair.ends[0].change(|it| it.fail(ErrorKind::ConnectionAborted));
    pair.send(|_, _| true);
    pair.advance();
    assert_eq!(pair.ends[1].change(is_open), Some(true));
}

#[test]
fn the_window_opens_to_fill_a_long_path() {
    let time = transfer(&mut opened(false), 8 << 20, |_, _| true);
    // With the first window alone it would take ten seconds.
    assert!(time < 40 * DELAY, "{time:?}");
}

#[test]
fn many_losses_in_one_window_cost_round_trips_and_no_timeout() {
    let whole = transfer(&mut opened(false), 300_000, |_, _| true);
    let (mut count, mut bytes) = (0, 0);
    let lossy = transfer(&mut opened(false), 300_000, |from, frame| {
        count += usize::from(from == 0);
        bytes += if from == 0 { frame.len() } else { 0 };
        from == 1 || !((100..130).contains(&count) || [140, 150].contains(&count))
    });
    assert!(lossy < whole + 10 * DELAY, "{lossy:?} against {whole:?}");
    assert!(
        bytes < 300_000 + 45 * MTU,
        "more than the lost was repeated"
    );
}

#[test]
fn the_loss_of_any_one_packet_costs_a_second_at_most() {
    for lost in 0..16 {
        let mut count = 0..;
        let passes = |_, _: &[u8]| count.next() != Some(lost);
        let time = transfer(&mut opened(true), 16_000, passes);
        assert!(time <= Duration::from_secs(1), "{lost}: {time:?}");
    }
}

#[test]
fn a_stream_survives_heavy_loss_both_ways() {
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let passes = |_, _: &[u8]| random.u8(..100) >= 10;
        transfer(&mut opened(seed % 2 == 0), 200_000, passes);
    }
}

#[test]
fn a_reader_that_stops_holds_its_sender_for_as_long_as_it_likes() {
    let mut pair = opened(false);
    for _ in 0..50 {
        pair.ends[0].write_until(1 << 20);
        idle(&mut pair, Duration::from_secs(10), true);
    }
    assert!(pair.ends[0].written <= 4 * BASE, "{}", pair.ends[0].written);
    transfer(&mut pair, 1 << 20, |_, _| true);
}

#[test]
fn what_has_arrived_can_be_read_long_after_both_have_closed() {
    let mut pair = opened(false);
    pair.ends[1].change(Connection::close);
    idle(&mut pair, 4 * DELAY, true);
    pair.ends[0].write_until(1000);
    pair.ends[0].change(Connection::close);
    idle(&mut pair, Duration::from_secs(600), true);
    assert!(matches!(pair.ends[1].read_until(2000), Poll::Ready(Ok(()))));
    assert_eq!(pair.ends[1].read, 1000);
}

#[test]
fn an_idle_connection_lasts_until_its_peer_is_gone() {
    let mut pair = opened(false);
    idle(&mut pair, Duration::from_secs(3600), true);
    assert!(pair.ends[0].poll_end().is_pending());
    idle(&mut pair, Duration::from_secs(300), false);
    let ended = pair.ends[0].poll_end().map_err(|error| error.kind());
    assert_eq!(ended, Poll::Ready(Err(ErrorKind::TimedOut)));
}

#[test]
fn an_abandoned_connection_is_forgotten_whatever_its_peer_does() {
    for answers in [true, false] {
        let mut pair = opened(false);
        let now = pair.now;
        pair.ends[0].change(|it| it.abandon(now));
        idle(&mut pair, Duration::from_secs(70), answers);
        assert!(pair.ends[0].change(|_| ()).is_none());
        assert!(pair.ends[0].host.deadline().is_none());
    }
}

#[test]
fn segments_shrink_when_a_router_says_that_they_are_too_big() {
    const NARROW: u16 = 1000;
    let mut pair = opened(false);
    pair.ends[0].write_until(5000);
    pair.send(|_, _| true);
    let (_, refused) = pair.ends[1].wire.drain(..).next().unwrap();
    let quoted = &refused[HEADER_LEN..][..28];
    let mut frame = vec![0; HEADER_LEN];
    let error = Packet {
        source: [10, 0, 0, 9].into(),
        destination: pair.ends[0].flow.local.ip(),
        protocol: IpProtocol::Icmp,
        payload: &[&[3, 4, 0, 0, 0, 0][..], &NARROW.to_be_bytes(), quoted].concat(),
        fragment: None,
    };
    error.write(&mut frame);
    pair.ends[0].host.receive(&frame, pair.now);
    let fits = |_, frame: &[u8]| frame.len() <= HEADER_LEN + usize::from(NARROW);
    transfer(&mut pair, 100_000, fits);
}

#[test]
fn the_fuzz_target_finds_no_fault_in_random_steps() {
    for seed in 0..30 {
        let mut random = fastrand::Rng::with_seed(seed);
        fuzz(&Vec::from_iter((0..800).map(|_| random.u8(..))));
    }
}
