/* Interprets straight-line integer PTX for libcuda.c, so that a kernel's own text decides its result. */
enum { LOAD_32, LOAD_64, MOVE, TO_GLOBAL, ADD, MULTIPLY, MULTIPLY_ADD, LOAD, STORE, OPERATIONS };
static const char *const names[] = {"ld.param.u32", "ld.param.u64", "mov.u32", "cvta.to.global.u64", "add.u64",
                                    "mul.wide.u32", "mad.lo.u32", "ld.global.u32", "st.global.u32"};
static struct { int operation, slots[4]; } program[64];
/* Parameters come first, then registers and constants in the order of their appearance. */
static char entry[64], slot_names[64][32];
static unsigned long long values[64];
static int length, slot_count, block_slot, size_slot, thread_slot;

static int slot(const char *name)
{
    for (int index = 0; index < slot_count; index++)
        if (!strcmp(slot_names[index], name))
            return index;
    if (slot_count == 64)
        abort();
    snprintf(slot_names[slot_count], sizeof *slot_names, "%s", name);
    values[slot_count] = atoi(name);
    return slot_count++;
}

static int parse(const char *text)
{
    char name[32], *rest, *words;
    const char *head = strstr(text, ".entry "), *body = strchr(text, '{');
    if (!head || !body || sscanf(head, ".entry %63[^(]", entry) != 1)
        return 0;
    while ((head = strstr(head + 1, ".param ")) && head < body && sscanf(head, ".param %*s %31[^,)]", name) == 1)
        slot(name);
    block_slot = slot("%ctaid.x"), size_slot = slot("%ntid.x"), thread_slot = slot("%tid.x");
    for (char *line = strtok_r(strdup(body + 1), ";", &rest); line && length < 64; line = strtok_r(NULL, ";", &rest)) {
        char *word = strtok_r(line, " \n", &words);
        if (!word || !strcmp(word, ".reg"))
            continue;
        if (!strcmp(word, "ret"))
            return 1;
        while (strcmp(word, names[program[length].operation]))
            if (++program[length].operation == OPERATIONS)
                return 0;
        for (int index = 0; index < 4 && (word = strtok_r(NULL, " ,[]", &words)); index++)
            program[length].slots[index] = slot(word);
        length++;
    }
    return 0;
}

static int run_thread(unsigned int block, unsigned int size, unsigned int thread, void **parameters)
{
    values[block_slot] = block, values[size_slot] = size, values[thread_slot] = thread;
    for (int index = 0; index < length; index++) {
        const int *slots = program[index].slots;
        unsigned long long *out = &values[slots[0]], a = values[slots[1]], b = values[slots[2]], c = values[slots[3]];
        switch (program[index].operation) {
        case LOAD_32: *out = *(unsigned int *)parameters[slots[1]]; break;
        case LOAD_64: *out = *(unsigned long long *)parameters[slots[1]]; break;
        case MOVE: case TO_GLOBAL: *out = a; break;
        case ADD: *out = a + b; break;
        case MULTIPLY: *out = a * b; break;
        case MULTIPLY_ADD: *out = (unsigned int)(a * b + c); break;
        case LOAD: NEED(at(a, 4), 0); *out = *(unsigned int *)at(a, 4); break;
        case STORE: NEED(at(*out, 4), 0); *(unsigned int *)at(*out, 4) = a; break;
        }
    }
    return 1;
}
