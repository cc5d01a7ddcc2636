module example.com/depot

go 1.19

require example.com/pad v1.0.0

replace example.com/pad => ./third_party/pad
