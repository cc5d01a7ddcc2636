#include "debug/mini_debug_info.h"

#include <lzma.h>

namespace utrace::symbolizer {

Result<ElfFile> unpack_mini_debug_info(const Section& section) {
  constexpr std::size_t kLargestImage = 256 << 20;
  lzma_stream stream{};
  const Owned<lzma_stream, lzma_end> owner(&stream);
  stream.next_in = section.bytes.data();
  stream.avail_in = section.bytes.size();
  ByteBuffer image;
  lzma_ret status = lzma_stream_decoder(&stream, kLargestImage, 0);
  while (status == LZMA_OK && stream.total_out < kLargestImage) {
    image.resize(std::min(kLargestImage, stream.total_out * 2 + (1 << 16)));
    stream.next_out = image.data() + stream.total_out;
    stream.avail_out = image.size() - stream.total_out;
    status = lzma_code(&stream, LZMA_FINISH);
  }
  if (status != LZMA_STREAM_END) return fail("{} cannot be uncompressed", section.name);
  image.resize(stream.total_out);
  return ElfFile::from_memory(std::move(image), std::string(section.name));
}

}  // namespace utrace::symbolizer
