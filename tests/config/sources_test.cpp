// Where settings come from: flags, the environment, the file and the machine.
#include <cstdlib>
#include <fstream>
#include <sstream>

#include <gmock/gmock.h>

#include "config/config.h"
#include "config/machine.h"

namespace bloomgate::config {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;

Config load_at_home(Sources sources) {
  sources.environment.emplace_back("HOME=/home/me");
  return load(sources);
}

std::string refusal_of(const Sources& sources) {
  try {
    load_at_home(sources);
  } catch (const SettingError& error) {
    return error.what();
  }
  return "accepted";
}

class WithFiles : public testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = fs::temp_directory_path() / "bloomgate-XXXXXX";
    ASSERT_NE(::mkdtemp(pattern.data()), nullptr);
    folder = pattern;
  }
  void TearDown() override { fs::remove_all(folder); }

  void write(const fs::path& name, std::string_view contents) const {
    fs::create_directories((folder / name).parent_path());
    std::ofstream(folder / name) << contents;
  }

  [[nodiscard]] Sources file(std::string_view contents) const {
    write("b.toml", contents);
    return {.flags = {{"config", folder / "b.toml"}}};
  }

  fs::path folder;
};

using Load = WithFiles;

TEST_F(Load, FlagsWinOverVariablesAndThoseOverTheFile) {
  Sources sources = file("idle_timeout = 1\nread_timeout = 1\nwrite_timeout = 1\nno_auth = true");
  sources.environment = {"BLOOMGATE_IDLE_TIMEOUT=2", "BLOOMGATE_READ_TIMEOUT=2",
                         "BLOOMGATE_WRITE_TIMEOUT=", "BLOOMGATE_NO_AUTH=false"};
  sources.flags.emplace_back("idle-timeout", "3");
  const Config config = load_at_home(sources);
  EXPECT_EQ(config.idle_timeout, 3s);
  EXPECT_EQ(config.read_timeout, 2s);
  EXPECT_EQ(config.write_timeout, 1s);
  EXPECT_FALSE(config.no_auth);
  EXPECT_EQ(config.snapshot_interval, 5min);
}

TEST_F(Load, AListIsReplacedWholeAndAVariableMayNameTheFile) {
  write("b.toml", R"(listen = ["[::1]:1", "unix:s"])");
  Sources sources{.environment = {"BLOOMGATE_CONFIG=" + (folder / "b.toml").string()}};
  EXPECT_THAT(load_at_home(sources).listen,
              ElementsAre(FieldsAre("", "::1", 1), FieldsAre((folder / "s").string(), "", 0)));
  sources.flags = {{"listen", "a:2, unix:s"}};
  EXPECT_THAT(load_at_home(sources).listen,
              ElementsAre(FieldsAre("", "a", 2), FieldsAre("s", "", 0)));
}

TEST_F(Load, RelativePathsInTheFileStartAtItsFolder) {
  const Config config = load_at_home(file("data_dir = 'data'\ntoken_file = '/etc/tokens'"));
  EXPECT_EQ(config.data_dir, folder / "data");
  EXPECT_EQ(config.token_file, "/etc/tokens");
}

TEST_F(Load, TheDataFolderFollowsXdg) {
  EXPECT_EQ(load_at_home({.environment = {"XDG_STATE_HOME=/state"}}).data_dir, "/state/bloomgate");
  EXPECT_EQ(load_at_home({.environment = {"XDG_STATE_HOME=relative"}}).data_dir,
            "/home/me/.local/state/bloomgate");
  EXPECT_THAT([] { load({}); }, testing::ThrowsMessage<SettingError>(HasSubstr("--data-dir")));
}

TEST_F(Load, AnUnknownVariableIsNamedUnlessKubernetesSetIt) {
  EXPECT_THAT(refusal_of({.environment = {"BLOOMGATE_PORT=1"}}), HasSubstr("BLOOMGATE_PORT"));
  Sources pod{.environment = {"BLOOMGATE_SERVICE_HOST=h", "BLOOMGATE_PORT=tcp://h:1",
                              "BLOOMGATE_PORT_7420_TCP_ADDR=h", "BLOOMGATE_SERVICE_PORT_HTTP=1"}};
  EXPECT_EQ(refusal_of(pod), "accepted");
  pod.environment.emplace_back("BLOOMGATE_THRAEDS=1");
  EXPECT_THAT(refusal_of(pod), HasSubstr("BLOOMGATE_THRAEDS"));
}

TEST_F(Load, AWrongValueIsNamedAsTheUserSpelledIt) {
  EXPECT_THAT(refusal_of({.environment = {"BLOOMGATE_FSYNC=no"}}), HasSubstr("BLOOMGATE_FSYNC"));
  EXPECT_THAT(refusal_of({.flags = {{"default-fpr", "2"}}}), HasSubstr("--default-fpr"));
  for (const char* address : {"7420", ":7420", "a:", "a:65536", "http://a:1", "unix:", "a:1,"}) {
    EXPECT_THAT(refusal_of({.flags = {{"listen", address}}}), HasSubstr("--listen")) << address;
  }
  EXPECT_THAT(refusal_of({.flags = {{"listen", "unix:" + std::string(108, 's')}}}),
              HasSubstr("107 bytes"));
}

TEST_F(Load, SettingsThatDoNotGoTogetherAreRefused) {
  EXPECT_THAT(refusal_of(file("no_auth = true\ntoken_file = 't'")), HasSubstr("contradict"));
  EXPECT_THAT(refusal_of(file("tls_cert = 'c'")), HasSubstr("--tls-key"));
}

TEST_F(Load, AFaultInTheFileComesWithItsLine) {
  const std::vector<std::tuple<const char*, int, const char*>> faults = {
      {"threads = 1\nthreads 2", 2, "expected"},
      {"threads = 1\n\nlisen = 'a:1'", 3, "lisen"},
      {"threads = [1]", 1, "threads"},
      {"\nfsync = true", 2, "everysec"},
      {"config = 'other.toml'", 1, "config"},
      {"[filters]\nseen = 5", 2, "[filters.seen]"},
      {"[filters.a]\ncapacity = 5\nfpr = 2", 3, "fpr of filter \"a\""},
      {"[filters.a]\nsize = 5", 2, "size"},
      {"\n[filters.'']", 2, "filter name"},
  };
  for (const auto& [contents, line, cause] : faults) {
    EXPECT_THAT(refusal_of(file(contents)),
                AllOf(HasSubstr("b.toml, line " + std::to_string(line) + ":"), HasSubstr(cause)));
  }
  EXPECT_THAT(refusal_of({.flags = {{"config", folder / "none.toml"}}}), HasSubstr("none.toml"));
  EXPECT_THAT(refusal_of({.flags = {{"config", folder}}}), HasSubstr("is a folder"));
}

std::string source_file(const char* name) {
  std::ostringstream contents;
  contents << std::ifstream(fs::path(BLOOMGATE_SOURCE_DIR) / name).rdbuf();
  return contents.str();
}

TEST_F(Load, TheIdleTimeoutIsUnsetZeroOrAtLeastTenMilliseconds) {
  EXPECT_EQ(load_at_home({}).idle_timeout, std::nullopt);
  EXPECT_EQ(load_at_home(file("idle_timeout = 0")).idle_timeout, 0s);
  EXPECT_EQ(load_at_home({.flags = {{"idle-timeout", "0s"}}}).idle_timeout, 0s);
  for (const char* invalid : {"9ms", "-1"}) {
    EXPECT_THROW(load_at_home({.flags = {{"idle-timeout", invalid}}}), SettingError) << invalid;
  }
}

TEST_F(Load, TheExampleLoadsAlsoWithItsCommentedSettings) {
  const Config config =
      load_at_home({.flags = {{"config", BLOOMGATE_SOURCE_DIR "/config/example.toml"}}});
  // The package installs this file, where a rate would override the default of each kind.
  EXPECT_EQ(config.defaults.fpr, std::nullopt);
  ASSERT_EQ(config.filters.size(), 2U);
  EXPECT_EQ(config.filters[0].name, "blocked/ips");
  EXPECT_EQ(config.filters[1].settings.applied_to({}),
            (FilterSettings{.capacity = 10'000'000, .fpr = 1e-4}));

  std::istringstream example(source_file("config/example.toml"));
  std::string uncommented;
  for (std::string line; std::getline(example, line);) {
    const bool is_setting = line.starts_with("# [") ||
                            (line.starts_with("# ") && line.find(" = ") != std::string::npos);
    uncommented += line.substr(is_setting ? 2 : 0) + "\n";
  }
  const Config whole = load_at_home(file(uncommented));
  EXPECT_EQ(whole.max_memory, 4ULL << 30);
  EXPECT_EQ(whole.filters.size(), 3U);
}

TEST(Documentation, NamesEverySetting) {
  const std::string page = source_file("docs/configuration.md");
  for (const Setting& setting : settings()) {
    const std::string flag = "`--" + std::string(setting.name);
    EXPECT_TRUE(page.find(flag + "`") != std::string::npos ||
                page.find(flag + " ") != std::string::npos)
        << setting.name;
  }
}

class Cgroup : public WithFiles {
 protected:
  void limit(const std::string& name, std::string_view contents) const {
    write("sys/fs/cgroup/" + name, contents);
  }
  [[nodiscard]] Machine machine() const { return inspect_machine(folder); }
};

TEST_F(Cgroup, Version2TakesTheLowestLimitOnTheWayDown) {
  write("proc/self/cgroup", "0::/pods/one\n");
  limit("pods/memory.max", "2000000\n");
  limit("pods/one/memory.max", "3000000\n");
  limit("pods/one/cpu.max", "50000 100000\n");
  limit("other/memory.max", "1000000\n");
  EXPECT_THAT(machine(), FieldsAre(1, 2'000'000));
}

TEST_F(Cgroup, Version1IsReadAtTheTopOfAContainersMount) {
  write("proc/self/cgroup", "5:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n1:name=systemd:/\n");
  limit("memory/memory.limit_in_bytes", "4000000\n");
  limit("cpu,cpuacct/cpu.cfs_quota_us", "100000\n");
  limit("cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  EXPECT_THAT(machine(), FieldsAre(1, 4'000'000));
}

TEST_F(Cgroup, APartOfACoreCountsAsOne) {
  const unsigned cores = machine().cores;
  write("proc/self/cgroup", "0::/\n");
  limit("cpu.max", "110000 100000\n");
  EXPECT_EQ(machine().cores, std::min(cores, 2U));
}

TEST_F(Cgroup, WithoutLimitsLeavesTheMachinesSize) {
  const Machine whole = machine();
  write("proc/self/cgroup", "5:memory:/\n3:cpu:/\n0::/\n");
  limit("memory.max", "max\n");
  limit("cpu.max", "max 100000\n");
  limit("memory/memory.limit_in_bytes", "9223372036854771712\n");
  limit("cpu/cpu.cfs_quota_us", "-1\n");
  limit("cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_THAT(machine(), FieldsAre(whole.cores, whole.memory_bytes));
}

}  // namespace
}  // namespace bloomgate::config
