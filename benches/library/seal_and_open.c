// Times the sealing and opening of 1,420 bytes through wireguard_ffi.h, in our library and in
// boringtun's, and counts their allocations. Usage: seal-and-open OURS.so THEIRS.so
//
// The two take short turns in one process, so that the machine's drift falls on both alike.
// A ratio is taken within each round, and the median of the rounds is the result. The clock is
// the thread's CPU time, which leaves out the turns of other programs.

#include <dlfcn.h>
#include <time.h>

#include "allocations.h"
#include "check.h"
#include "wireguard_ffi.h"

enum { LEN = 1420, BATCH = 64, BATCHES = 100, ROUNDS = 501 };
enum { OURS, THEIRS, LIBRARIES };
enum { SEAL, OPEN, OPERATIONS };

struct library {
    __typeof__(wireguard_write) *write;
    __typeof__(wireguard_read) *read;
    struct wireguard_tunnel *alice, *bob;
    double nanoseconds[OPERATIONS][ROUNDS];
    size_t allocations[OPERATIONS];
};

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static void load(struct library *library, const char *path)
{
    void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!handle) {
        fprintf(stderr, "error: %s\n", dlerror());
        exit(1);
    }
    __typeof__(new_tunnel) *make = dlsym(handle, "new_tunnel");
    __typeof__(wireguard_force_handshake) *force = dlsym(handle, "wireguard_force_handshake");
    library->write = dlsym(handle, "wireguard_write");
    library->read = dlsym(handle, "wireguard_read");

    size_t before = allocations;
    library->alice = make(ALICE_PRIVATE, BOB_PUBLIC, NULL, 0, 1);
    library->bob = make(BOB_PRIVATE, ALICE_PUBLIC, NULL, 0, 2);
    // A count of zero below means something only if the counter sees this library.
    CHECK(allocations > before);
    uint8_t one[ROOM], other[ROOM];
    CHECK(force(library->alice, one, ROOM).size == 148);
    CHECK(library->read(library->bob, one, 148, other, ROOM).size == 92);
    CHECK(library->read(library->alice, other, 92, one, ROOM).size == 32);
    CHECK(library->read(library->bob, one, 32, other, ROOM).op == WIREGUARD_DONE);
}

static void take_turn(struct library *library, int round)
{
    static uint8_t packet[LEN], datagrams[BATCH][ROOM], opened[ROOM];
    ipv4_packet(packet, LEN, 1, 2, round & 255);
    for (int batch = 0; batch < BATCHES; batch++) {
        size_t at_start = allocations;
        double start = now();
        for (int i = 0; i < BATCH; i++) {
            CHECK(library->write(library->alice, packet, LEN, datagrams[i], ROOM).size == LEN + 32);
        }
        double middle = now();
        size_t at_middle = allocations;
        for (int i = 0; i < BATCH; i++) {
            CHECK(library->read(library->bob, datagrams[i], LEN + 32, opened, ROOM).size == LEN);
        }
        library->nanoseconds[OPEN][round] += (now() - middle) / (BATCH * BATCHES);
        library->nanoseconds[SEAL][round] += (middle - start) / (BATCH * BATCHES);
        library->allocations[SEAL] += at_middle - at_start;
        library->allocations[OPEN] += allocations - at_middle;
        CHECK(memcmp(opened, packet, LEN) == 0);
    }
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double median(double *values)
{
    qsort(values, ROUNDS, sizeof *values, ascending);
    return values[ROUNDS / 2];
}

int main(int argc, char **argv)
{
    static struct library libraries[LIBRARIES];
    struct library *ours = &libraries[OURS], *theirs = &libraries[THEIRS];
    CHECK(argc == 3);
    load(ours, argv[1]);
    load(theirs, argv[2]);
    for (int round = 0; round < ROUNDS; round++) {
        take_turn(&libraries[round % 2], round);
        take_turn(&libraries[1 - round % 2], round);
    }

    printf("| 1,420 bytes through C | Ours | boringtun | Ratio (quartiles) | Allocations, ours and "
           "theirs | No slower, and none |\n");
    printf("|---|---|---|---|---|---|\n");
    for (int operation = 0; operation < OPERATIONS; operation++) {
        double ratios[ROUNDS];
        for (int round = 0; round < ROUNDS; round++) {
            ratios[round] =
                ours->nanoseconds[operation][round] / theirs->nanoseconds[operation][round];
        }
        double ratio = median(ratios);
        bool is_met = ratio <= 1 && ours->allocations[operation] == 0;
        printf("| %s | %.0f ns | %.0f ns | %.2f (%.2f to %.2f) | %zu and %zu in %d calls | %s |\n",
               operation == SEAL ? "Seal" : "Open", median(ours->nanoseconds[operation]),
               median(theirs->nanoseconds[operation]), ratio, ratios[ROUNDS / 4],
               ratios[ROUNDS * 3 / 4], ours->allocations[operation], theirs->allocations[operation],
               ROUNDS * BATCHES * BATCH, is_met ? "met" : "MISSED");
    }
    return 0;
}
