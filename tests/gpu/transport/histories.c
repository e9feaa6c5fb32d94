/* A kernel follows the particles of examples/mpi_transport.c as the host does, bit for bit. */
#include "../runtime/fixture.h"
#include "kernel.h"

enum { SOURCES = 20000 };

static struct memory {
    particle particles[SOURCES];
    transport_result results[SOURCES];
} host;

static int differences(const particle *p, const transport_result *found) {
    const history own = follow(p);
    const particle heir = secondary(p, &own, own.secondaries);
    return UNLESS(!memcmp(&found->own, &own, sizeof own)) +
           UNLESS(!memcmp(&found->heir.key, &heir.key, sizeof heir.key)) +
           UNLESS(found->heir.index == heir.index) +
           UNLESS(!memcmp(found->heir.position, heir.position, sizeof heir.position));
}

/* Checks the host's first n particles, and puts their secondaries in their place. Returns how many
 * those are. */
static int check_generation(struct memory *device, int n) {
    static particle born[SOURCES];
    int count = 0;
    memset(host.results, 0xa5, sizeof host.results);
    assert_ok(isodrop_upload(gpu.context, device, &host, sizeof host));
    transport_kernel(device->particles, device->results, n);
    assert_ok(isodrop_download(gpu.context, host.results, device->results, sizeof host.results));
    for (int i = 0; i < n; i++) {
        const history *own = &host.results[i].own;
        assert_int_equal(differences(&host.particles[i], &host.results[i]), 0);
        assert_true(count + own->secondaries <= SOURCES);
        for (int k = 0; k < own->secondaries; k++)
            born[count++] = secondary(&host.particles[i], own, k);
    }
    memcpy(host.particles, born, sizeof born);
    return count;
}

static void every_generation_has_the_hosts_histories(void **state) {
    void *device = NULL;
    int generations = 0;
    (void)state;
    assert_ok(isodrop_set_stream(gpu.context, NULL));
    assert_ok(isodrop_alloc(gpu.context, sizeof host, &device));
    for (int i = 0; i < SOURCES; i++)
        host.particles[i] = (particle){.key = {42, 0, 0}, .index = (uint64_t)i};
    for (int n = SOURCES; n > 0; generations++)
        n = check_generation(device, n);
    assert_ok(isodrop_free(gpu.context, device));
    assert_true(generations >= 10); /* each is about half as large as the one before */
}

int all_tests(void) {
    const struct CMUnitTest transport[] = {STREAM_TEST(every_generation_has_the_hosts_histories)};
    return cmocka_run_group_tests(transport, NULL, NULL);
}
