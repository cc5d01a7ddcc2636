#include "select/source_paths.h"

#include <gtest/gtest.h>

#include "go/program.h"
#include "paths.h"

namespace utrace::symbolizer {
namespace {

TEST(SourcePaths, ToolchainSystemAndRegistryAreForeign) {
  for (const char* file :
       {"/usr/include/c++/12/vector", "/usr/aarch64-linux-gnu/include/stdlib.h",
        "/rustc/5980/library/core/src/ops.rs",
        "/home/ann/.cargo/registry/src/index-1/serde-1.0.1/src/de.rs",
        "/srv/shop/vendor/serde/src/de.rs", "/srv/shop/build/_deps/fmt-src/format.cc",
        "../../src/libgcc/unwind.c"}) {
    EXPECT_TRUE(is_foreign_source(file, "/srv/shop/src/main.rs")) << file;
  }
  for (const char* file :
       {"/srv/shop/src/cart.rs", "/srv/billing/lib.rs", "/usr/src/app/a.c", "src/a.c"}) {
    EXPECT_FALSE(is_foreign_source(file, "/srv/shop/src/main.rs")) << file;
  }
}

TEST(SourcePaths, ThePackageOfMainIsNeverForeign) {
  const std::string registry = "/home/ann/.cargo/registry/src/index-1/";
  const std::string main = registry + "shop-1.0.0/src/main.rs";
  EXPECT_FALSE(is_foreign_source(registry + "shop-1.0.0/src/cart/mod.rs", main));
  EXPECT_TRUE(is_foreign_source(registry + "serde-1.0.1/src/de.rs", main));
  EXPECT_FALSE(is_foreign_source("/vendor/acme/lib/a.c", "/vendor/acme/main.c"));
}

TEST(SourcePaths, FilterTakesFilesFoldersAndGlobs) {
  for (const char* path :
       {"cart.rs", "pay/cart.rs", "pay", "./pay/", "/srv/shop", "*.rs", "pay/c*"}) {
    EXPECT_TRUE(SourceFilter({path}).accepts("/srv/shop/pay/cart.rs")) << path;
  }
  for (const char* path : {"art.rs", "pa", "/shop", "/srv/sh"}) {
    EXPECT_FALSE(SourceFilter({path}).accepts("/srv/shop/pay/cart.rs")) << path;
  }
}

TEST(SourcePaths, NormalFormHasNoDots) {
  EXPECT_EQ(normal_path("/usr/bin/../lib/./gcc//12/../../../include/a.h"), "/usr/include/a.h");
  EXPECT_EQ(normal_path("./../a/../../b"), "../../b");
}

TEST(GoModules, OwnCodeIsMainAndItsModuleLessNestedOnes) {
  const GoProgram program{.main_module = "example.com/depot.v2",
                          .other_modules = {"example.com/depot.v2/api", "example.com"}};
  for (const char* name :
       {"main.run", "example.com/depot%2ev2.Open", "example.com/depot.v2/stock.Take"}) {
    EXPECT_TRUE(program.owns(name)) << name;
  }
  for (const char* name :
       {"runtime.main", "example.com/depot.v2/api.Get", "example.com/depot.v2x/a.F"}) {
    EXPECT_FALSE(program.owns(name)) << name;
  }
}

}  // namespace
}  // namespace utrace::symbolizer
