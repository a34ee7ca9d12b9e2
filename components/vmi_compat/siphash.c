/* SipHash-2-4, the keyed function of Aumasson and Bernstein, with which a rank proves that it knows the job's key. */
#include "vmi.h"

static uint64_t rotated(uint64_t word, unsigned bits)
{
    return word << bits | word >> (64 - bits);
}

static uint64_t little_endian(const unsigned char *bytes, size_t count)
{
    uint64_t word = 0;
    while (count--)
        word = word << 8 | bytes[count];
    return word;
}

static void stir(uint64_t v[4], int rounds)
{
    while (rounds--) {
        v[0] += v[1];
        v[2] += v[3];
        v[1] = rotated(v[1], 13) ^ v[0];
        v[3] = rotated(v[3], 16) ^ v[2];
        v[0] = rotated(v[0], 32) + v[3];
        v[2] += v[1];
        v[1] = rotated(v[1], 17) ^ v[2];
        v[3] = rotated(v[3], 21) ^ v[0];
        v[2] = rotated(v[2], 32);
    }
}

static void absorb(uint64_t v[4], uint64_t word)
{
    v[3] ^= word;
    stir(v, 2);
    v[0] ^= word;
}

uint64_t vmi_siphash(const unsigned char key[16], const void *bytes, size_t size)
{
    const uint64_t low = little_endian(key, 8);
    const uint64_t high = little_endian(key + 8, 8);
    uint64_t v[4] = {low ^ 0x736f6d6570736575, high ^ 0x646f72616e646f6d, low ^ 0x6c7967656e657261,
                     high ^ 0x7465646279746573};
    const unsigned char *next = bytes;
    for (size_t words = size / 8; words; words--, next += 8)
        absorb(v, little_endian(next, 8));
    absorb(v, little_endian(next, size % 8) | (uint64_t)size << 56);
    v[2] ^= 0xff;
    stir(v, 4);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}
