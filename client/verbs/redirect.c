/* SPDX-License-Identifier: MIT */
/* Rewriting the entry for ioctl() in the global offset table of libibverbs. */
#include "client/verbs/redirect.h"

#include <link.h>
#include <stdint.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#if __ELF_NATIVE_CLASS == 64
#define SYMBOL_INDEX ELF64_R_SYM
#else
#define SYMBOL_INDEX ELF32_R_SYM
#endif

struct search {
    struct dl_phdr_info library;
    ioctl_function *entry;
    unsigned int entry_count;
};

/* The segment of this type that holds the address; with 0, the first of the type. */
static const ElfW(Phdr) *
    find_segment(const struct dl_phdr_info *library, uint32_t type, uintptr_t address)
{
    for (size_t i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];

        if (segment->p_type == type &&
            (!address || address - library->dlpi_addr - segment->p_vaddr < segment->p_memsz))
            return segment;
    }
    return NULL;
}

static uintptr_t dynamic_value(const struct dl_phdr_info *library, int tag)
{
    const ElfW(Phdr) *segment = find_segment(library, PT_DYNAMIC, 0);

    if (!segment)
        return 0;
    for (const ElfW(Dyn) *item = (void *)(library->dlpi_addr + segment->p_vaddr); item->d_tag;
         item++) {
        if (item->d_tag == tag)
            return item->d_un.d_val;
    }
    return 0;
}

/* On some architectures the loader leaves the addresses in the dynamic section relative. */
static const void *dynamic_table(const struct dl_phdr_info *library, int tag)
{
    uintptr_t value = dynamic_value(library, tag);

    return (void *)(value && value < library->dlpi_addr ? library->dlpi_addr + value : value);
}

static void search_relocations(struct search *search, int table_tag, int size_tag)
{
    const struct dl_phdr_info *library = &search->library;
    const ElfW(Rela) *relocations = dynamic_table(library, table_tag);
    const ElfW(Sym) *symbols = dynamic_table(library, DT_SYMTAB);
    const char *names = dynamic_table(library, DT_STRTAB);
    size_t count = dynamic_value(library, size_tag) / sizeof(*relocations);

    for (size_t i = 0; relocations && symbols && names && i < count; i++) {
        ioctl_function *entry = (void *)(library->dlpi_addr + relocations[i].r_offset);

        if (strcmp(names + symbols[SYMBOL_INDEX(relocations[i].r_info)].st_name, "ioctl") != 0)
            continue;
        search->entry_count += entry != search->entry;
        search->entry = entry;
    }
}

static int search_library(struct dl_phdr_info *library, size_t size, void *data)
{
    struct search *search = data;
    const char *names = dynamic_table(library, DT_STRTAB);

    (void)size;
    if (!names || !strstr(names + dynamic_value(library, DT_SONAME), "libibverbs"))
        return 0;
    search->library = (struct dl_phdr_info){.dlpi_addr = library->dlpi_addr,
                                            .dlpi_phdr = library->dlpi_phdr,
                                            .dlpi_phnum = library->dlpi_phnum};
    if (dynamic_value(library, DT_PLTREL) == DT_RELA)
        search_relocations(search, DT_JMPREL, DT_PLTRELSZ);
    search_relocations(search, DT_RELA, DT_RELASZ);
    return 0;
}

bool redirect_verbs_ioctl(ioctl_function replacement, ioctl_function *next)
{
    struct search search = {0};

    dl_iterate_phdr(search_library, &search);
    /* With two copies of libibverbs, commands could go through either. */
    if (search.entry_count != 1)
        return false;

    uintptr_t page_size = sysconf(_SC_PAGESIZE);
    uintptr_t page = (uintptr_t)search.entry & ~(page_size - 1);
    /* The loader makes a page read-only only if the RELRO segment covers it to its end. */
    bool is_protected = find_segment(&search.library, PT_GNU_RELRO, page + page_size - 1);
    /* With lazy binding the entry may still point to the resolver, which would overwrite it. */
    bool is_unresolved = find_segment(&search.library, PT_LOAD, (uintptr_t)*search.entry);

    if (is_protected && mprotect((void *)page, page_size, PROT_READ | PROT_WRITE) < 0)
        return false;
    *next = is_unresolved ? ioctl : *search.entry;
    __atomic_store_n(search.entry, replacement, __ATOMIC_SEQ_CST);
    if (is_protected)
        mprotect((void *)page, page_size, PROT_READ);
    return true;
}
