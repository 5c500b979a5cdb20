/* SPDX-License-Identifier: MIT */
/*
 * Ordering the CPU's accesses against a device's. C11's fences order them only among CPUs: on arm64
 * they cover the inner shareable domain, and a PCI device lies in the outer one.
 *
 * RD_DMA_WRITE_BARRIER()  The device sees earlier stores to memory before any later store, such as
 *                         that to a doorbell.
 * RD_DMA_READ_BARRIER()   Earlier loads, such as that of an entry's owner bit, are done before any
 *                         later load or store.
 * RD_MMIO_FLUSH()         Earlier stores have left the CPU, also those to a write-combining page,
 *                         and none is merged with a later one. It includes the write barrier.
 */
#pragma once

#define RD_BARRIER(instruction) __asm__ volatile(instruction : : : "memory")

#if defined(__aarch64__)
#define RD_DMA_WRITE_BARRIER() RD_BARRIER("dmb oshst")
#define RD_DMA_READ_BARRIER() RD_BARRIER("dmb oshld")
#define RD_MMIO_FLUSH() RD_BARRIER("dsb st")
#elif defined(__x86_64__)
#define RD_DMA_WRITE_BARRIER() RD_BARRIER("")
#define RD_DMA_READ_BARRIER() RD_BARRIER("lfence")
#define RD_MMIO_FLUSH() RD_BARRIER("sfence")
#else
/* On POWER, MIPS, LoongArch and 32-bit x86, the CPU's full barrier covers devices too. */
#ifdef __riscv
#define RD_FULL_BARRIER() RD_BARRIER("fence iorw, iorw")
#else
#define RD_FULL_BARRIER() __sync_synchronize()
#endif
#define RD_DMA_WRITE_BARRIER() RD_FULL_BARRIER()
#define RD_DMA_READ_BARRIER() RD_FULL_BARRIER()
#define RD_MMIO_FLUSH() RD_FULL_BARRIER()
#endif
