// Charts with two logarithmic axes, as SVG.
#pragma once

#include <string>
#include <vector>

namespace kernelc::cli {

struct Plot {
  struct Point {
    double x;
    double y;
    std::string label{};  // shown beside a mark
  };
  struct Series {
    std::string name;
    bool is_line;
    std::vector<Point> points;  // those that are not positive and finite are left out
  };

  std::string svg() const;

  std::string title;
  std::string x_name;
  std::string y_name;
  std::vector<Series> series{};
};

}  // namespace kernelc::cli
