cmake_minimum_required(VERSION 3.16)
project(din_examples LANGUAGES C CXX)

if(NOT TARGET din::din)
  find_package(din 0.1 REQUIRED)
endif()

add_executable(score_in_c score.c)
target_link_libraries(score_in_c PRIVATE din::din)

add_executable(rank_in_cpp rank.cc)
target_link_libraries(rank_in_cpp PRIVATE din::din)
