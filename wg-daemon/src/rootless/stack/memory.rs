//! Shares a fixed amount of memory among the connections' buffers.
//!
//! smoltcp's buffers cannot grow. So each is as large as any may need, but has only address space
//! until it is written to, and a [`Lease`] says how much of it may be in use. Every buffer may
//! use [`BASE`] bytes, and all that they use beyond that comes from one [`Pool`].

use std::cell::Cell;
use std::rc::Rc;

/// The size of each buffer, and so the largest window.
pub const RING: usize = 2 << 20;
/// About the ten segments that a connection starts with.
pub const BASE: usize = 16 << 10;
pub const POOL: usize = 40 << 20;
/// A lease takes at most this fraction of what it and the pool have together. Busy connections
/// thus settle at equal shares, and leave some for a new one.
const SHARES: usize = 8;
/// How many receive buffers may keep all their pages, beside the pool.
const MAX_RESIDENTS: usize = 6;

#[derive(Default)]
pub struct Pool {
    lent: Cell<usize>,
    residents: Cell<usize>,
}

impl Pool {
    fn free(&self) -> usize {
        POOL - self.lent.get()
    }
}

pub struct Lease {
    pool: Rc<Pool>,
    size: usize,
    is_resident: bool,
}

impl Lease {
    pub fn new(pool: &Rc<Pool>) -> Self {
        Self {
            pool: pool.clone(),
            size: BASE,
            is_resident: false,
        }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// The size that is fair at present.
    pub fn share(&self) -> usize {
        RING.min(BASE + (self.pool.free() + self.size - BASE) / SHARES)
    }

    /// Comes as near to `size` as the bounds and the pool allow.
    pub fn resize(&mut self, size: usize) {
        let size = size.clamp(BASE, RING.min(self.size + self.pool.free()));
        self.pool.lent.set(self.pool.lent.get() + size - self.size);
        self.size = size;
    }

    /// Whether the buffer may keep pages that hold nothing. The first few to reach their full
    /// size may from then on, which spares a fast download a fault for every page.
    pub fn keeps_pages(&mut self) -> bool {
        let residents = &self.pool.residents;
        if !self.is_resident && self.size == RING && residents.get() < MAX_RESIDENTS {
            residents.set(residents.get() + 1);
            self.is_resident = true;
        }
        self.is_resident
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.resize(BASE);
        let residents = &self.pool.residents;
        residents.set(residents.get() - usize::from(self.is_resident));
    }
}

#[test]
fn leases_share_the_pool_evenly_and_give_it_back() {
    let pool = Rc::default();
    let mut leases: Vec<_> = (0..100).map(|_| Lease::new(&pool)).collect();
    for _ in 0..200 {
        for lease in &mut leases {
            lease.resize(lease.share());
        }
    }
    let even = BASE + POOL / (leases.len() + SHARES - 1);
    assert!(leases.iter().all(|it| it.size().abs_diff(even) < even / 10));
    leases.iter_mut().for_each(|lease| lease.resize(RING));
    let total: usize = leases.iter().map(Lease::size).sum();
    assert_eq!(total, POOL + 100 * BASE);
    drop(leases);
    assert_eq!(pool.free(), POOL);
}
