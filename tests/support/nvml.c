/* A test libnvidia-ml.so.1. Every call reads its GPUs afresh from the file SCENE, which nvml.py writes. */
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { OK = 0, INVALID = 2, NOT_SUPPORTED = 3, NOT_FOUND = 6, TIMEOUT = 10, LOST = 15 };

/* gi is -1 for a GPU. A MIG instance has its GPU's minor. soc is for a GPU that is part of the processor.
 * nvenc is how many of H.264, HEVC and AV1 it encodes. action, marked and draining are fields 230, 226 and 227,
 * or -1 for no answer. */
typedef struct {
    char uuid[96], name[96];
    int minor, mib, cc_major, cc_minor, nvenc, lost, remap_pending, mig_mode, gi, soc, action, marked, draining;
} Unit;
typedef struct { unsigned long long total, free, used; } Memory;
typedef struct { char legacy_id[16]; unsigned domain, bus, device, device_id, subsystem_id; char bus_id[32]; } PciInfo;
typedef struct { Unit *device; unsigned long long type, data; unsigned gi, ci; } Event;
typedef struct { unsigned id, scope; long long time, latency; int type, status; union { unsigned number; double wide; }; } Field;

const size_t test_layout[] = {
    sizeof(Memory), offsetof(Memory, total),
    sizeof(PciInfo), offsetof(PciInfo, domain), offsetof(PciInfo, bus), offsetof(PciInfo, device),
    sizeof(Event), offsetof(Event, device), offsetof(Event, data), offsetof(Event, gi), offsetof(Event, ci),
    sizeof(Field), offsetof(Field, status), offsetof(Field, number),
};

static Unit units[16];
static int count, init_error, xid_serial, xid_gpu, xid, xid_gi, xid_seen, registered[16];

static void load(void) {
    int hang = 0;
    FILE *file = fopen(SCENE, "r");
    fscanf(file, "%d %d %d %d %d %d", &init_error, &hang, &xid_serial, &xid_gpu, &xid, &xid_gi);
    for (count = 0; count < 16; count++) {
        Unit *u = &units[count];
        if (fscanf(file, "%95s %d %d %d %d %d %d %d %d %d %d %d %d %d %95[^\n]", u->uuid, &u->minor, &u->mib, &u->cc_major,
                   &u->cc_minor, &u->nvenc, &u->lost, &u->remap_pending, &u->mig_mode, &u->gi, &u->soc, &u->action,
                   &u->marked, &u->draining, u->name) != 15)
            break;
    }
    fclose(file);
    while (hang) pause();
}

#define ANSWER(unit, statements) do { load(); if (unit->lost) return LOST; statements; return OK; } while (0)
#define ANSWER_IF_CARD(unit, statements) ANSWER(unit, if (unit->soc) return NOT_SUPPORTED; statements)

int nvmlInitWithFlags(unsigned flags) { load(); xid_seen = xid_serial; return init_error; }

int nvmlSystemGetDriverVersion(char *out, unsigned size) { snprintf(out, size, "570.1"); return OK; }
int nvmlSystemGetCudaDriverVersion_v2(int *out) { *out = 12080; return OK; }

int nvmlDeviceGetFieldValues(Unit *u, int length, Field *fields) {
    load();
    for (Field *f = fields; f < fields + length; f++) {
        int value = f->id == 230 ? u->action : f->id == 226 ? u->marked : f->id == 227 ? u->draining : -1;
        f->status = value < 0 ? NOT_SUPPORTED : OK;
        f->number = value;
    }
    return u->lost ? LOST : OK;
}

int nvmlDeviceGetCount_v2(unsigned *out) {
    load();
    for (*out = 0; *out < count && units[*out].gi < 0; ++*out) {}
    return OK;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Unit **out) { ANSWER((&units[index]), *out = &units[index]); }
int nvmlDeviceGetUUID(Unit *u, char *out, unsigned size) { ANSWER(u, snprintf(out, size, "%s", u->uuid)); }
int nvmlDeviceGetName(Unit *u, char *out, unsigned size) { ANSWER(u, snprintf(out, size, "%s", u->name)); }
int nvmlDeviceGetMinorNumber(Unit *u, unsigned *out) { ANSWER_IF_CARD(u, *out = u->minor); }
int nvmlDeviceGetMemoryInfo(Unit *u, Memory *out) { ANSWER_IF_CARD(u, out->total = (unsigned long long)u->mib << 20); }
int nvmlDeviceGetPciInfo_v3(Unit *u, PciInfo *out) { ANSWER_IF_CARD(u, out->domain = 0; out->bus = u->minor + 1; out->device = 0); }
int nvmlDeviceGetGpuInstanceId(Unit *u, unsigned *out) { ANSWER(u, *out = u->gi); }
int nvmlDeviceGetComputeInstanceId(Unit *u, unsigned *out) { ANSWER(u, *out = 0); }
int nvmlDeviceGetMaxMigDeviceCount(Unit *u, unsigned *out) { ANSWER(u, *out = 7); }

int nvmlDeviceGetCudaComputeCapability(Unit *u, int *major, int *minor) {
    ANSWER(u, *major = u->cc_major; *minor = u->cc_minor);
}

int nvmlDeviceGetEncoderCapacity(Unit *u, int codec, unsigned *out) {
    ANSWER(u, if (codec >= u->nvenc) return NOT_SUPPORTED; *out = 100);
}

int nvmlDeviceGetMigMode(Unit *u, unsigned *current, unsigned *pending) {
    ANSWER(u, if (!u->mig_mode) return NOT_SUPPORTED; *current = *pending = 1);
}

int nvmlDeviceGetRemappedRows(Unit *u, unsigned *corrected, unsigned *uncorrected, unsigned *pending, unsigned *failed) {
    ANSWER(u, *corrected = *uncorrected = *failed = 0; *pending = u->remap_pending);
}

int nvmlDeviceGetMigDeviceHandleByIndex(Unit *u, unsigned index, Unit **out) {
    for (int i = 0; i < count; i++)
        if (units[i].minor == u->minor && units[i].gi == (int)index) return *out = &units[i], OK;
    return NOT_FOUND;
}

int nvmlEventSetCreate(void **out) { *out = registered; return OK; }

int nvmlDeviceRegisterEvents(Unit *u, unsigned long long types, void *set) {
    ANSWER(u, if (set != registered) return INVALID; registered[u - units] = types & 8);
}

int nvmlEventSetWait_v2(void *set, Event *out, unsigned milliseconds) {
    for (unsigned waited = 0; waited < milliseconds; waited += 10, usleep(10000)) {
        load();
        if (xid_serial != xid_seen && registered[xid_gpu]) {
            xid_seen = xid_serial;
            *out = (Event){&units[xid_gpu], 8, xid, xid_gi, xid_gi < 0 ? -1 : 0};
            return OK;
        }
    }
    return TIMEOUT;
}
