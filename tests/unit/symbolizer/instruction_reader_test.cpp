#include "symbolizer/instruction_reader.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <tuple>

#include "x86_64/byte_scan.h"

namespace utrace::symbolizer {
namespace {

auto members_of(const Instruction& instruction) {
  const auto& [address, target, length, flow, probing, condition, padding, locked, no_track,
               implausible] = instruction;
  return std::tuple(address, target, length, flow, probing, condition, padding, locked, no_track,
                    implausible);
}

auto members_of(const MemoryOperand& memory) {
  const auto& [base, index, displacement, scale, size, relative, local, read, written] = memory;
  return std::tuple(base, index, displacement, scale, size, relative, local, read, written);
}

auto members_of(const Effects& effects) {
  const auto& [operation, destination, source, size, source_size, immediate, memory, reads, writes,
               overwrites, writes_flags, irregular] = effects;
  return std::tuple(operation, destination, source, size, source_size, immediate,
                    memory.has_value(), members_of(memory.value_or(MemoryOperand{})), reads, writes,
                    overwrites, writes_flags, irregular);
}

testing::AssertionResult agrees(InstructionReader& reader, Bytes code, VirtualAddress address) {
  const auto right = decode_instruction(code, address);
  const auto found = reader.decode(code, address);
  if (right.has_value() == found.has_value() &&
      (!right || members_of(*right) == members_of(*found)) &&
      members_of(effects_of(code, address)) == members_of(reader.effects(code, address))) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure()
         << testing::PrintToString(ByteBuffer(code.begin(), code.end()));
}

// Each form comes again with other numbers, at another address, and cut short.
TEST(InstructionReader, AgreesWithTheDecoderOnEveryOpcode) {
  const std::vector<ByteBuffer> starts = {{},
                                          {0x48},
                                          {0x41},
                                          {0x66},
                                          {0x67},
                                          {0x64},
                                          {0x3e},
                                          {0xf0},
                                          {0x0f},
                                          {0x48, 0x0f},
                                          {0x66, 0x0f},
                                          {0xf2, 0x0f},
                                          {0xf3, 0x0f},
                                          {0x0f, 0x0f},
                                          {0x62},
                                          {0xc5, 0xf8},
                                          {0x66, 0x0f, 0x3a}};
  const std::vector<ByteBuffer> operands = {{0x00}, {0x05}, {0x2d},       {0x45},      {0xad},
                                            {0xc0}, {0xec}, {0x44, 0x24}, {0x24, 0xc5}};
  std::mt19937_64 random(1);
  for (const ByteBuffer& start : starts) {
    InstructionReader reader;
    for (unsigned opcode = 0; opcode < 256; ++opcode) {
      for (const ByteBuffer& operand : operands) {
        ByteBuffer code = start;
        code.push_back(opcode);
        code.insert(code.end(), operand.begin(), operand.end());
        const std::size_t fixed = code.size();
        code.resize(15);
        for (const unsigned sign : {0x00, 0x80}) {
          for (std::uint8_t& byte : std::span(code).subspan(fixed)) byte = random() % 128 | sign;
          ASSERT_TRUE(agrees(reader, code, VirtualAddress{random()}));
        }
        ASSERT_TRUE(agrees(reader, Bytes(code).first(fixed), VirtualAddress{}));
      }
    }
  }
}

TEST(InstructionReader, StillAgreesOnceItIsFull) {
  std::mt19937_64 random(1);
  ByteBuffer noise(100'000);
  for (std::uint8_t& byte : noise) byte = random();
  InstructionReader reader;
  for (std::size_t at = 0; at < noise.size(); ++at)
    ASSERT_TRUE(agrees(reader, Bytes(noise).subspan(at), VirtualAddress{at}));
}

TEST(InstructionReader, DecodesARunAsItDoesEachInstruction) {
  std::mt19937_64 random(1);
  ByteBuffer code;
  std::vector<Instruction> right;
  for (ByteBuffer noise(15); right.size() < 2000;) {
    for (std::uint8_t& byte : noise) byte = random();
    const auto next = decode_instruction(noise, VirtualAddress{4096 + code.size()});
    if (!next) continue;
    right.push_back(*next);
    code.insert(code.end(), noise.begin(), noise.begin() + next->length);
  }
  InstructionReader reader;
  std::vector<Instruction> found;
  ASSERT_TRUE(reader.decode_all(code, VirtualAddress{4096}, found));
  const auto members = [](const Instruction& one) { return members_of(one); };
  EXPECT_TRUE(std::ranges::equal(found, right, {}, members, members));
  std::vector<RegisterSet> writes;
  ASSERT_TRUE(reader.decode_all(code, VirtualAddress{4096}, found, writes));
  EXPECT_TRUE(std::ranges::equal(writes, right, {}, {}, [&](const Instruction& one) {
    return effects_of(Bytes(code).subspan(raw(one.address) - 4096), one.address).writes;
  }));
  code.push_back(0xe8);
  EXPECT_FALSE(reader.decode_all(code, VirtualAddress{4096}, found));
}

TEST(ScanBytes, VisitsEachPlaceThatPassesOnce) {
  std::mt19937_64 random(1);
  ByteBuffer bytes(700);
  for (std::uint8_t& byte : bytes) byte = random() % 4 * 0x50;
  const auto rises = [](auto byte) { return byte(-1) < byte(1); };
  for (std::size_t first = 1; first < bytes.size(); first += 7) {
    std::vector<std::size_t> right;
    for (std::size_t at = first; at + 1 < bytes.size(); ++at) {
      if (bytes[at - 1] < bytes[at + 1]) right.push_back(at);
    }
    std::vector<std::size_t> found;
    scan_bytes(bytes.data(), first, bytes.size() - 1, rises,
               [&](std::size_t at) { found.push_back(at); });
    std::ranges::sort(found);
    ASSERT_EQ(found, right);
  }
}

}  // namespace
}  // namespace utrace::symbolizer
